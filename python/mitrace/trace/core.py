"""The default backend: mitrace's own CO-RE programs."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

from mitrace import _native, registry
from mitrace.errors import CannotTraceError
from mitrace.host import limits, obstacles, processes
from mitrace.host.target import Target
from mitrace.model.capture import USAGE, Header, Interval, ProcessKey, Usage
from mitrace.trace import precautions
from mitrace.trace.backend import Backend, Options
from mitrace.trace.budget.owner import Budget
from mitrace.trace.command import Command
from mitrace.trace.kernel_counts import KernelCountsReader
from mitrace.trace.placements import Placements
from mitrace.trace.priority import at_low_priority
from mitrace.trace.processors import Processors
from mitrace.trace.programs import explaining_refusal, loading
from mitrace.trace.queueing import Queueing
from mitrace.trace.readings import take_readings
from mitrace.trace.tasks import OTHER_PROCESSES, Tasks, process_key
from mitrace.trace.threads import add_usage, keep_busiest_threads
from mitrace.trace.tracer import Tracer
from mitrace.units import MS

log = logging.getLogger(__name__)

CGROUP_RESCAN_NS = 500 * MS
SHORT_TURN_S = 0.0001
# An interpreter's frames are copied only once its process has been read, so the probes wait for
# that. But not for long, since the read blocks while the target holds its address-space lock.
LEARNING_NS = 250 * MS
# A socket can go on retransmitting long after its owner has gone, so old names are kept a while.
REMEMBERED_NAMES = 16384
CROWDED = (
    "Some intervals had too many processes to tell apart, so some are summed. Try a shorter -i."
)


class CoreBackend(Backend):
    def __init__(self, target: Target, options: Options) -> None:
        self._target = target
        self._options = options
        self._tracers: dict[str, Tracer] = {}
        self.refusals: dict[str, CannotTraceError] = {}  # by probe
        self._names: dict[ProcessKey, str] = {}
        self._rescan_ns = 0
        self._detaching = threading.Lock()

    def attach(self, header: Header) -> None:
        if obstacle := obstacles.missing_btf() or obstacles.missing_privilege():
            raise CannotTraceError(str(obstacle))
        precautions.announce(header, self._options.probes)
        kernel = at_low_priority(_native.KernelTypes)
        if not obstacles.has_capability("CAP_SYS_PTRACE"):
            header.notes.append("Without CAP_SYS_PTRACE, other users' frames have no names.")
        with loading("mitrace's programs"):
            registry.tracer(self._options.probes[0])  # imported while the types are parsed
            self._tasks = Tasks(self._target, kernel, self._options.probes)
            self._budget = Budget(self._options, self._tasks)
            loads = at_low_priority(lambda: self._load_all(kernel, header))
        if not kernel.has_field("sched_info", "run_delay"):
            header.unavailable["waiting_ns"] = "This kernel does not time waits for a CPU."
        self._tasks.stacks.wait_until_learned(LEARNING_NS)
        for name, load in loads.items():
            try:
                tracer = load.result()
                if lacking := [it for it in registry.about(name).needs if it in self.refusals]:
                    tracer.close()
                    raise CannotTraceError(f"It needs the {lacking[0]} probe.")
                self._start(name, tracer)
            except CannotTraceError as error:
                self.refusals[name] = error
        if not self._tracers:
            raise next(iter(self.refusals.values()))
        limits.require_room()
        header.probes = list(self._tracers)
        header.notes += [f"The {it} probe did not run. {why}" for it, why in self.refusals.items()]
        self._placements = Placements()
        # A command starts out where we are.
        placements = self._placements.of_pids(
            [os.getpid()] if self._target.command else self._tasks.pids()
        )
        self._queueing = Queueing(placements.values())
        self._processors = Processors(not kernel.has_field("rq", "prev_steal_time_rq"))
        header.context[USAGE] = {"counts_steal": True}
        self._kernel_counts = KernelCountsReader(placements)
        for tracer in self._tracers.values():
            tracer.begin()
        # The probes went live one by one. All start together, with the first epoch that counts.
        self._epoch_began_ns = time.monotonic_ns()
        self._tasks.next_epoch()
        self._budget.start(self._tracers)

    def launch(self, argv: list[str]) -> Command:
        with self._tasks.launching():
            return Command(argv)

    def poll(self) -> bool:
        if self._target.cgroup and time.monotonic_ns() >= self._rescan_ns:
            self._tasks.adopt_cgroup()
            self._rescan_ns = time.monotonic_ns() + CGROUP_RESCAN_NS
        self._budget.share_out()
        return self._target.broad or self._tasks.any_alive()

    def fill(self, interval: Interval) -> None:
        for tracer in self._tracers.values():
            tracer.end_interval()
        self._budget.end_interval()
        self._queueing.end_interval()
        self._processors.end_interval()
        # It ends only now. With thousands of threads, the steps above take a tenth of a second.
        began_ns, self._epoch_began_ns = self._epoch_began_ns, time.monotonic_ns()
        interval.duration_ns = self._epoch_began_ns - began_ns
        self._tasks.end_interval()
        short_lived = self._take_names()
        readings = take_readings(self._tasks, interval, short_lived if self._options.frugal else {})
        add_usage(self._tasks, readings[USAGE], interval)
        self._name_processes(interval)  # for the estimates, and below for those that the probes add
        for name, tracer in self._tracers.items():
            tracer.collect(readings[name], interval)
        self._budget.make_up_for_pauses(readings, interval)
        interval.dropped.update(self._tasks.take_drops())
        if skipped := self._take_skipped():
            interval.dropped["skipped_runs"] += skipped
        if process_key(*OTHER_PROCESSES) in interval.processes:
            interval.notes.append(CROWDED)
        self._name_processes(interval)
        keep_busiest_threads(interval)
        placements = self._placements.of_busiest(interval)
        for key, placement in placements.items():
            placement.describe(interval.view(key, Usage))
        self._queueing.explain(placements, interval, self._processors.spare_cpus)
        self._processors.explain(placements, interval)
        self._budget.charge(interval)
        self._kernel_counts.add(placements, self._tasks.pids(), interval)
        log.debug("read %d processes; dropped %s", len(interval.processes), dict(interval.dropped))

    def expect_end(self) -> None:
        self._tasks.clues.is_last = True

    def affordable_interval_ns(self, cost_ns: int) -> int | None:
        return self._budget.affordable_interval_ns(cost_ns)

    @contextmanager
    def standing_down(self) -> Iterator[None]:
        with self._detaching, self._budget.standing_down():
            yield

    def detach(self) -> None:
        with self._detaching:
            if hasattr(self, "_tasks"):
                self._budget.stop()
                for tracer in self._tracers.values():
                    tracer.detach()
                self._tasks.programs.detach_from_events()

    def close(self) -> None:
        self.detach()
        while self._tracers:
            self._tracers.popitem()[1].close()
        if hasattr(self, "_tasks"):
            self._tasks.close()
            del self._tasks, self._budget

    def _take_skipped(self) -> int:
        of_probes = sum(tracer.programs.take_skipped() for tracer in self._tracers.values())
        # A second program stands in for the exit hook.
        return of_probes + self._tasks.programs.take_skipped(but={"on_exit"})

    def _load_all(self, kernel: _native.KernelTypes, header: Header) -> dict[str, Future[Tracer]]:
        """Side by side, since most of the time is the kernel's, verifying programs."""
        names = self._options.probes
        # The first is imported already. Then the largest, or it would end long after the others.
        order = names[:1] + sorted(names[1:], key=_native.object_bytes, reverse=True)

        def load(name: str, kind: type[Tracer]) -> Tracer:
            with loading(f"the {name} probe"):
                return kind(self._tasks, kernel, header)

        # More threads than CPUs would load nothing sooner, and would crowd other processes out.
        with _taking_short_turns(), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
            following = threads.submit(self._tasks.follow, names)
            loads = {it: threads.submit(load, it, registry.tracer(it)) for it in order}
        following.result()
        return {name: loads[name] for name in names}

    def _start(self, name: str, tracer: Tracer) -> None:
        with explaining_refusal(f"the {name} probe"):
            try:
                self._tasks.run_switch_hook(name, True)
                tracer.attach()
            except OSError:
                self._tasks.run_switch_hook(name, False)
                tracer.close()
                raise
        self._tracers[name] = tracer

    def _take_names(self) -> dict[ProcessKey, str]:
        """Returns those of the processes that have both begun and ended since the last time."""
        taken, alive = self._tasks.take_names(), set(self._tasks.pids())
        new = {key: it for key, it in taken.items() if key not in self._names}
        for key, name in taken.items():
            self._names.pop(key, None)  # to the end of the queue
            self._names[key] = name
        for key in list(islice(self._names, max(0, len(self._names) - REMEMBERED_NAMES))):
            del self._names[key]
        return {key: name for key, name in new.items() if key.pid not in alive}

    def _name_processes(self, interval: Interval) -> None:
        for key, process in interval.processes.items():
            if key in self._names:
                process.comm = self._names[key]
            elif key.pid:  # born as the interval ended
                newborn = processes.stat(key.pid)
                process.comm = newborn.comm if newborn else "?"


@contextmanager
def _taking_short_turns() -> Iterator[None]:
    """While one thread imports, another would wait 5 ms for Python's lock after each syscall."""
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(SHORT_TURN_S)
    try:
        yield
    finally:
        sys.setswitchinterval(usual_s)
