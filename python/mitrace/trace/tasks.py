"""The Python side of bpf/lib/tasks.bpf.c: who is traced, and the maps that all probes share."""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from mitrace import _native
from mitrace.host import cgroups, processes
from mitrace.host.cpu import isolated_cpus
from mitrace.host.files import c_string, online_cpus
from mitrace.host.processes import NS_PER_TICK, ProcessStat
from mitrace.host.target import Target
from mitrace.model.capture import DROPPED_IN_KERNEL, USAGE, ProcessKey
from mitrace.model.tally import OTHER_ROWS
from mitrace.registry import about, probe_names
from mitrace.trace import precautions
from mitrace.trace.clues import Clues
from mitrace.trace.declarations import declarations
from mitrace.trace.kernel_frames import KernelFrames
from mitrace.trace.priority import at_low_priority
from mitrace.trace.programs import Programs

U32 = struct.Struct("I")
U64 = struct.Struct("Q")

SHARED = declarations("tasks")
PROCESS_ID = SHARED.layout("process_id", "pid birth")
CONTROL = SHARED.layout("control", "epoch launcher_pid cgroup_id stack_halvings frames_per_sample")
DROPS = SHARED.numbered("DROP_", DROPPED_IN_KERNEL)

# The table of threads is allocated whole, since a program on the scheduler cannot wait for memory.
MIN_THREADS = 16384
# To walk one process costs as much as to pass over a hundred of the host's threads or files.
MOST_WALKED_SINGLY = 128
REMEMBERED_POOLS = 4096
# For so many intervals after the target was last seen on an isolated CPU, it is taken to run there.
VISIT_EPOCHS = 10
SELF = (0, SHARED["STAND_IN_SELF"])
OTHER_PROCESSES = (0, SHARED["STAND_IN_OTHERS"])


def probe_number(name: str) -> int:
    return SHARED[f"PROBE_{name.upper()}"]


def pid_namespace() -> int:
    """The constant of that name in bpf/lib/pids.h."""
    return os.stat("/proc/self/ns/pid").st_ino


def process_key(pid: int, birth: int) -> ProcessKey:
    if (pid, birth) == OTHER_PROCESSES:
        return ProcessKey(0, 0, OTHER_ROWS)
    return ProcessKey(pid, birth * NS_PER_TICK)


class Tasks:
    def __init__(
        self, target: Target, kernel: _native.KernelTypes, probes: Iterable[str] = ()
    ) -> None:
        """Only makes the maps, so that `follow` and the probes can then load side by side."""
        self.target = target
        self.epoch = 0
        self.clues = Clues([it for it in probes if about(it).needs])
        # The name of the tally that each source of cells and samples fills.
        self.sources = {SHARED["PROBE_TASKS"]: USAGE, **SHARED.numbered("PROBE_", probe_names())}
        self._cgroup_id = 0
        self._online, self._isolated = online_cpus(), isolated_cpus()
        self._sleepers_stay_queued = kernel.has_field("sched_entity", "sched_delayed")
        self._can_walk_a_process = kernel.has_field("bpf_iter_seq_task_common", "pid")
        self._last_alive = 0
        self._walked: set[int] = set()
        self._stack_halvings = self._frames_per_sample = 0
        self._drops = dict.fromkeys(DROPS.values(), 0)
        self._hooks = 0
        self._hooks_lock = threading.Lock()
        room = max(MIN_THREADS, 2 * processes.host_thread_count())
        sizes = {"threads": room, "processes": room}
        sizes |= {} if self.clues.readers else {"job_records": 1, "found_sockets": 1}
        self.bpf = at_low_priority(lambda: _native.Object.maps_of("tasks", kernel, sizes))
        self.programs = Programs(self.bpf, self._few_pids)
        self._processes = self.bpf.map("processes")
        samples = self.bpf.map("samples")
        self.stacks = _native.Stacks(samples.fileno(), self.bpf.map("recipes"))
        self.kernel_frames = KernelFrames(self.bpf)
        self._pool_names: dict[int, str] = {}

    def follow(self, probes: Iterable[str]) -> None:
        """Loads and attaches the programs that keep the maps current, and finds the target."""
        target, hooks = self.target, sum(map(_hook_bit, probes))
        comm_head, comm_tail = struct.unpack("QQ", target.comm.ljust(16, b"\0"))
        constants = {
            "pid_namespace": pid_namespace(),
            "own_pid": os.getpid(),
            "follow_children": target.children or target.cgroup is not None,
            "match_all": target.kind == "all",
            "match_cgroup": target.cgroup is not None,
            "match_comm_head": comm_head,
            "match_comm_tail": comm_tail,
            "loaded_hooks": hooks,
            "has_isolated_cpus": bool(self._isolated),
        }
        optional = {
            "on_cgroup_move": target.cgroup,
            "find_children": target.roots and target.children,
            "on_switch": hooks,
            "on_wakeup": self._sleepers_stay_queued,
        }
        skip = [name for name, needed in optional.items() if not needed]
        self.programs = self.load("tasks", constants, skip)
        self.bpf = self.programs.bpf
        self.programs.attach(*sorted(self.bpf.programs().keys() - {"on_switch"}))
        self._adopt_running()

    def load(
        self, probe: str, constants: Mapping[str, int] | None = None, skip: Sequence[str] = ()
    ) -> Programs:
        """Loads a probe's programs, on the maps that all share."""
        constants = {**(constants or {}), **precautions.constants_for(probe)}
        bpf = _native.Object(probe, constants=constants, skip=skip, share=self.bpf)
        return Programs(bpf, self._few_pids)

    def run_switch_hook(self, probe: str, running: bool) -> None:
        """Starts or stops the probe's on_switch.h, if any."""
        bit = _hook_bit(probe)
        with self._hooks_lock:
            self._hooks = self._hooks | bit if running else self._hooks & ~bit
            self.bpf.map("running_hooks").set(U32.pack(0), U32.pack(self._hooks))
            if self._hooks:
                self.programs.attach("on_switch")

    def detach_unused_switch_program(self) -> None:
        with self._hooks_lock:
            if not self._hooks:
                self.programs.detach("on_switch")

    def cpus(self) -> list[int]:
        """Those that may be interrupted: not an isolated one, unless the target runs there."""
        visits, oldest = self.bpf.map("cpu_visits"), max(1, self.epoch + 1 - VISIT_EPOCHS)

        def is_visited(cpu: int) -> bool:
            return bool(U32.unpack(visits.get(U32.pack(cpu)) or bytes(4))[0] >= oldest)

        return [cpu for cpu in self._online if cpu not in self._isolated or is_visited(cpu)]

    def wait_for_programs(self) -> None:
        """Until every program that was running has finished."""
        _native.wait_for_programs(self.bpf.map("grace"), self.bpf.map("running_hooks"))

    def adopt_cgroup(self) -> None:
        """Traces the cgroup's processes that the hooks have not seen to."""
        assert self.target.cgroup
        # A service that restarts gets a new cgroup at the same path.
        self._cgroup_id = cgroups.cgroup_id(self.target.cgroup)
        self._write_control()
        if self._add(self.target.running(self.pids())):
            self.survey()

    def survey(self) -> None:
        """Finds the threads of traced processes, and counts what they have used."""
        self.programs.iterate("survey")

    def pids(self) -> list[int]:
        return sorted(U32.unpack(key)[0] for key, _ in self._processes.items())

    def any_alive(self) -> bool:
        """To look for any at all goes through the whole table, so one that was is tried first."""
        if not self._processes.get(U32.pack(self._last_alive)):
            self._last_alive = next(iter(self.pids()), 0)
        return bool(self._last_alive)

    @contextmanager
    def launching(self) -> Iterator[None]:
        """A process that mitrace starts meanwhile is traced from its exec."""
        self._write_control(launcher_pid=os.getpid())
        try:
            yield
        finally:
            self._write_control()

    @contextmanager
    def tracing_self(self) -> Iterator[None]:
        """Probes treat mitrace as a target meanwhile, to time themselves. The data is dropped."""
        own_pid, identity = U32.pack(os.getpid()), PROCESS_ID.pack(*SELF)
        self._processes.set(own_pid, identity)
        self.survey()
        try:
            yield
        finally:
            self._processes.discard(own_pid)
            threads = self.bpf.map("threads")
            for task, thread in threads.items():
                if thread.startswith(identity):
                    threads.discard(task)

    def next_epoch(self) -> None:
        """Counts what the threads have used, and starts a new interval."""
        self.survey()
        self.epoch += 1
        self._write_control()

    def end_interval(self) -> None:
        """Afterwards, nothing more is added to it."""
        self.next_epoch()
        self.wait_for_programs()

    def take_fewer_stacks(self, halvings: int) -> None:
        self._stack_halvings = halvings
        self._write_control()

    def afford_frames(self, per_sample: int) -> None:
        """An interpreter's stacks that are deeper than this are sampled less often."""
        self._frames_per_sample = per_sample
        self._write_control()

    def take_names(self) -> dict[ProcessKey, str]:
        return {
            process_key(*PROCESS_ID.unpack(key)): c_string(name)
            for key, name in self.bpf.map("names").take_items()
        }

    def take_forked_to_exec(self) -> dict[tuple[int, ...], tuple[int, ...]]:
        """Each child's parent, both as PID and birth."""
        taken = self.bpf.map("forked_to_exec").take_items()
        return {PROCESS_ID.unpack(child): PROCESS_ID.unpack(parent) for child, parent in taken}

    def pool_name(self, pool: int) -> str:
        """The name of one of its threads."""
        if pool not in self._pool_names:
            if len(self._pool_names) > REMEMBERED_POOLS:
                self._pool_names.clear()
            name = self.bpf.map("pool_names").get(U32.pack(pool))
            self._pool_names[pool] = c_string(name) if name else OTHER_ROWS
        return self._pool_names[pool]

    def take_drops(self) -> dict[str, int]:
        before, totals = self._drops, self.bpf.map("drops").items()
        self._drops = {DROPS[U32.unpack(kind)[0]]: U64.unpack(n)[0] for kind, n in totals}
        return {kind: n - before[kind] for kind, n in self._drops.items() if n > before[kind]}

    def close(self) -> None:
        self.programs.detach()
        self.stacks.close()

    def _adopt_running(self) -> None:
        """The kernel finds them, which spares reading /proc for every process of the host."""
        if self.target.cgroup:
            self.adopt_cgroup()
        elif self.target.broad:
            self.programs.iterate_host("survey")
        elif self._add(self.target.living_roots()):
            # A child can come before its parent, since PIDs wrap around.
            while self.target.children and self.programs.iterate_host("find_children"):
                pass
            self.survey()

    def _few_pids(self) -> list[int] | None:
        if not self._can_walk_a_process or self.target.kind == "all":
            return None
        pids = set(self.pids())
        # The threads of one that has begun to exit stay traced until they are done.
        pids.update([pid for pid in self._walked - pids if os.path.exists(f"/proc/{pid}")])
        self._walked = pids
        return sorted(pids) if len(pids) <= MOST_WALKED_SINGLY else None

    def _add(self, found: Iterable[ProcessStat]) -> bool:
        new = [process for process in found if not self._processes.get(U32.pack(process.pid))]
        for process in new:
            self._processes.set(U32.pack(process.pid), PROCESS_ID.pack(process.pid, process.birth))
            # The exit hook cannot remove a process that ended before we added it.
            now = processes.stat(process.pid)
            if now is None or now.exited or now.birth != process.birth:
                self._processes.discard(U32.pack(process.pid))
        return bool(new)

    def _write_control(self, launcher_pid: int = 0) -> None:
        stacks = self._stack_halvings, self._frames_per_sample
        control = CONTROL.pack(self.epoch, launcher_pid, self._cgroup_id, *stacks)
        self.bpf.map("control").set(U32.pack(0), control)


def _hook_bit(probe: str) -> int:
    return SHARED["PROBES_WITH_HOOKS"] & 1 << probe_number(probe)
