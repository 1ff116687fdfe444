"""What the user asked to trace, checked against the host."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mitrace.errors import CannotTraceError, UsageError
from mitrace.host import cgroups, ports, processes
from mitrace.host.containers import Containers
from mitrace.host.files import decode, read_fields
from mitrace.host.processes import ProcessStat

COMM_BYTES = 15
PORT_FORWARDERS = ("docker-proxy", "rootlessport", "rootlesskit", "conmon")


@dataclass
class Target:
    kind: str  # "pid", "command", "comm", "cgroup", "unit", "container", "pod" or "all"
    name: str  # for people; never a command's arguments
    roots: list[ProcessStat] = field(default_factory=list)
    command: list[str] = field(default_factory=list)
    comm: bytes = b""
    cgroup: Path | None = None
    children: bool = False
    notes: list[str] = field(default_factory=list)
    hint: str = ""  # to be said at once, if it may not be what the user meant

    @property
    def broad(self) -> bool:
        """Can a process join the target without descending from one that is in it?"""
        return self.kind not in ("pid", "command")

    def living_roots(self) -> list[ProcessStat]:
        return [root for root in self.roots if _still_runs(root)]

    def running(self, known: Iterable[int] = ()) -> list[ProcessStat]:
        """The target's processes right now. A command has none until it is started.

        Those of a cgroup whose PIDs are `known` are left out, which spares reading about them.
        """
        if self.kind == "pid":
            alive = self.living_roots()
            below = processes.descendants(root.pid for root in alive) if self.children else []
            return list({process.pid: process for process in alive + below}.values())
        if self.cgroup:
            pids = sorted(cgroups.members(self.cgroup).difference(known))
            found = [it for it in map(processes.stat, pids) if it]
        else:
            found = processes.all_processes() if self.broad else []
        return [
            process
            for process in found
            if not (process.kernel_thread or process.exited or process.pid == os.getpid())
            and (not self.comm or process.comm == decode(self.comm))
        ]


def require_own_proc() -> None:
    """Names, mappings and memory are all read from there, by PID."""
    if os.path.realpath("/proc/self") != f"/proc/{os.getpid()}":
        raise CannotTraceError(
            "/proc is missing or belongs to another PID namespace, so its PIDs would be the "
            "wrong ones. Mount this namespace's own: mount -t proc proc /proc"
        )


def pids(numbers: Sequence[int], children: bool) -> Target:
    target = Target("pid", "", children=children)
    for number in numbers:
        pid = int(read_fields(f"/proc/{number}/status").get("Tgid", number))
        process = processes.stat(pid)
        if process is None:
            raise UsageError(f"no such process: {number}. `pgrep NAME` finds a PID.")
        if process.exited:
            raise UsageError(f"process {pid} has exited, and waits for its parent to collect it.")
        if process.kernel_thread:
            raise UsageError(
                f"{pid} ({process.comm}) is a kernel thread, with no memory or syscalls of its "
                "own. Trace the process that it works for, or use --all."
            )
        if pid == os.getpid():
            raise UsageError(f"{pid} is mitrace itself.")
        if pid != number:
            target.notes.append(f"{number} is a thread, so its process, {pid}, was traced.")
        if process not in target.roots:
            target.roots.append(process)
    target.name = ", ".join(f"{root.comm} ({root.pid})" for root in target.roots)
    return target


def port(number: int, children: bool) -> Target:
    holders = ports.listeners(number)
    # Workers inherit the socket, and are traced with their parent.
    parents = {process.pid for process in holders} if children else set()
    target = pids([it.pid for it in holders if it.parent not in parents], children)
    if any(root.comm in PORT_FORWARDERS for root in target.roots):
        target.hint = f"{target.name} only passes port {number} on. Use --container for the server."
    return target


def command(argv: Sequence[str], children: bool) -> Target:
    if shutil.which(argv[0]) is None:
        problem = "is not executable" if os.path.exists(argv[0]) else "was not found"
        raise UsageError(f"the command {argv[0]} {problem}.")
    name = _typed(os.path.basename(argv[0]))
    return Target("command", name, command=list(argv), children=children)


def comm(name: str) -> Target:
    if not name:
        raise UsageError("--comm needs a process name.")
    target = Target("comm", _typed(name), comm=os.fsencode(name)[:COMM_BYTES])
    if len(os.fsencode(name)) > COMM_BYTES:
        target.notes.append(
            f"The kernel keeps {COMM_BYTES} bytes of a name, so this is every process whose name "
            f"starts with {decode(target.comm)}."
        )
    running = {process.comm for process in processes.all_processes() if not process.kernel_thread}
    if decode(target.comm) not in running and (near := _near(target.name, running)):
        target.hint = f"No process is named {target.name} yet. Did you mean {' or '.join(near)}?"
    return target


def _near(name: str, running: set[str]) -> list[str]:
    from difflib import get_close_matches

    longer = sorted(it for it in running if name.lower() in it.lower())
    return (longer or get_close_matches(name, running, cutoff=0.75))[:3]


def cgroup(kind: str, name: str) -> Target:
    find: dict[str, Callable[[str], Path]] = {
        "cgroup": cgroups.by_path,
        "unit": cgroups.by_unit,
        "container": Containers().cgroup_of_container,
        "pod": Containers().cgroup_of_pod,
    }
    return Target(kind, _typed(name), cgroup=find[kind](name))


def whole_host() -> Target:
    return Target("all", "all processes")


def nothing() -> Target:
    """A command that is never started, for finding out whether probes attach."""
    return Target("command", "nothing", command=["true"])


def _still_runs(process: ProcessStat) -> bool:
    now = processes.stat(process.pid)
    return now is not None and now.birth == process.birth and not now.exited


def _typed(argument: str) -> str:
    return decode(os.fsencode(argument))
