"""What to try for each kind of wait."""

from __future__ import annotations

import re
from pathlib import PurePath

from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.causes.phrases import named
from mitrace.analysis.causes.remedies import deeper, flame_graph, trace
from mitrace.analysis.ledger import Holder, by_stack
from mitrace.model.remedy import Command, Remedy, command
from mitrace.model.runtime_waits import GIL, GVL, JAVA_MONITOR
from mitrace.model.tally import OTHER_ROWS
from mitrace.privacy.masking import is_masked

DEBUGGER, FREEZER = "a debugger", "a freezer"  # as captures name them
DNS_PORT = "53"
PHP_SESSION_PREFIX = "sess_"
LOSES_WRITES = "A crash loses what was written since the last."
# A write gets here only if its file was opened with O_SYNC or O_DSYNC, or is mounted so.
SYNCING = re.compile(r"(generic_write_sync|vfs_fsync_range|\w+_(sync_file|file_fsync))\b")


def follow(holder: Holder) -> Command:
    return command("mitrace", "triage", "-p", holder["pid"])


def _last_held(finding: Finding) -> str:
    return f"It was last held by {named(holder)}. " if (holder := finding.lead.holder) else ""


def mutex(finding: Finding) -> list[Remedy]:
    if (holding := finding.lead.holding) and holding.is_asleep:
        what = "that call" if holding.part == "network" else "that wait"
        return [Remedy(f"Move {what} outside the lock.")]
    text = f"{_last_held(finding)}Shorten the work done under it, or split it. See that work."
    return [Remedy(text, flame_graph(finding.subject, "triage"))]


def runtime_lock(finding: Finding) -> list[Remedy]:
    if finding.lead.object in (GIL, GVL):
        text = (
            "Only one of its threads runs at a time. Use more processes, or see what that one runs."
        )
        return [Remedy(text, flame_graph(finding.subject, "cpu"))]
    if finding.lead.object != JAVA_MONITOR or finding.lead.holding:
        return mutex(finding)
    text = "Shorten the work done under it. This names the monitor and its holder."
    return [Remedy(text, command("jstack", finding.subject.pid), "A short pause.")]


def pool(_: Finding) -> list[Remedy]:
    return [
        Remedy("Make the pool larger.", price="More connections, and more load, at its peer."),
        Remedy("Give each connection back sooner, and do nothing else meanwhile.", purpose="or"),
    ]


def collector(_: Finding) -> list[Remedy]:
    text = "It allocates faster than its collector frees. Give it a larger heap, or allocate less."
    return [Remedy(text, price="Memory and a restart.")]


def file_lock(finding: Finding) -> list[Remedy]:
    is_session = PurePath(finding.lead.object).name.startswith(PHP_SESSION_PREFIX)
    cure = (
        f"{'Call `session_write_close()`' if is_session else 'Release the lock'} before slow work."
    )
    if not (holder := finding.lead.holder):
        return [Remedy(f"{cure} This names the holder.", Command("lslocks"))]
    return [Remedy(f"{cure} {_last_held(finding)}See what it does meanwhile.", follow(holder))]


def lock_in_a_request(_: Finding) -> list[Remedy]:
    text = (
        "In a database this is a row or table lock that an open transaction holds. Postgres names "
        "it with `pg_blocking_pids()`, and MariaDB or MySQL with `SHOW ENGINE INNODB STATUS`. In "
        "another server, look for a pool that has run out."
    )
    return [Remedy(text)]


def lock_in_the_kernel(finding: Finding) -> list[Remedy]:
    return [Remedy("The kernel's frames name the lock.", flame_graph(finding.subject, "triage"))]


def disk(finding: Finding) -> list[Remedy]:
    text = (
        "Ask less of that disk, or move the file to a faster one. In a cloud, see whether the "
        "volume is at its limit or out of burst credit."
    )
    return [Remedy(text), deeper(finding.subject, "biolatency")]


def uncached_file(finding: Finding) -> list[Remedy]:
    text = (
        "The file is not in the page cache. Give it more memory, or read the file once ahead of "
        "time. See how much of it is cached."
    )
    path = finding.lead.object
    cached = command("fincore", "FILE" if is_masked(path) else path)
    return [Remedy(text, cached), deeper(finding.subject, "biolatency")]


def slow_writes(finding: Finding) -> list[Remedy]:
    stacks = by_stack([finding.lead]).items()
    syncing = (ns for stack, ns in stacks if any(SYNCING.match(it.name) for it in stack))
    if 2 * sum(syncing) <= finding.lead.time_ns:
        return disk(finding)
    text = (
        "Each write waits for the disk, because the file was opened with O_SYNC or O_DSYNC, or "
        "its file system is mounted with `sync`. Drop that, and call fsync once for many writes."
    )
    return [Remedy(text, price=LOSES_WRITES), *disk(finding)]


def synced_writes(flag: str, _: Finding) -> list[Remedy]:
    text = (
        f"Each write waits for the disk, because the file was opened with {flag}. Drop that flag, "
        "and call fsync once for many writes."
    )
    return [Remedy(text, price=LOSES_WRITES)]


def file_server(finding: Finding) -> list[Remedy]:
    text = "Look at the FUSE program or the file server behind that mount. This names it."
    # Whatever looks at the mount itself would hang as well.
    table = f"/proc/{finding.subject.pid}/mounts"
    return [Remedy(text, command("grep", "-F", f" {_as_in_mounts(finding.lead.object)} ", table))]


def _as_in_mounts(path: str) -> str:
    return re.sub(r"[ \t\n\\]", lambda it: f"\\{ord(it[0]):03o}", path)


def fault(finding: Finding) -> list[Remedy]:
    text = "This shows what the faults wait for, and what to try."
    return [Remedy(text, trace(finding.subject, "faults"))]


def full_pipe(finding: Finding) -> list[Remedy]:
    less = Remedy("Write less, as with a quieter log level.", purpose="or")
    if not (holder := finding.lead.holder):
        return [Remedy("Whatever reads it does not keep up. Speed that up."), less]
    return [
        Remedy(f"Its reader, {named(holder)}, does not keep up. See why.", follow(holder)),
        less,
    ]


def peer(finding: Finding) -> list[Remedy]:
    if finding.lead.object.rpartition(":")[2] == DNS_PORT and not finding.is_usual:
        text = "Name lookups are slow. Check that server in /etc/resolv.conf, or cache its answers."
        return [Remedy(text)]
    why = "The delay is at the peer, unless this is a long poll that is meant to wait."
    return _at_the_peer(finding, why)


def connect(finding: Finding) -> list[Remedy]:
    why = "The peer is down, its listen queue is full, or a firewall drops SYNs."
    return _at_the_peer(finding, why)


def closed_window(finding: Finding) -> list[Remedy]:
    return _at_the_peer(finding, "The network is not at fault: the peer reads too slowly.")


def _at_the_peer(finding: Finding, why: str) -> list[Remedy]:
    address, holder = finding.lead.object, finding.lead.holder
    if finding.is_usual:
        return [Remedy("Each is quick, so only asking less would help.")]
    if address == OTHER_ROWS:
        listing = command("nsenter", "-t", finding.subject.pid, "-n", "ss", "-tip")
        return [Remedy("It has too many peers to name each. List its connections.", listing)]
    if holder:
        return [Remedy(f"{why} It runs on this host, so see why.", follow(holder))]
    port = address.rpartition(":")[2]
    there = ("--port", port) if port.isdecimal() else ("-p", "PID")
    return [Remedy(f"{why} Run this on that host.", command("mitrace", "triage", *there))]


def stopped(finding: Finding) -> list[Remedy]:
    text = "Find what stops it, such as `strace`, a profiler, `cpulimit` or `docker pause`."
    return [Remedy(text), *let_go_on(finding.lead.object, finding.subject.pid)]


def let_go_on(stopper: str, pid: object) -> list[Remedy]:
    if stopper == DEBUGGER:
        tracer = command("grep", "TracerPid", f"/proc/{pid}/status")
        return [Remedy("Detach the debugger, which this names.", tracer)]
    if stopper == FREEZER:
        text = "Thaw its cgroup, as with `docker unpause`. This names it."
        return [Remedy(text, command("cat", f"/proc/{pid}/cgroup"))]
    go_on, stop = (command("kill", signal, pid) for signal in ("-CONT", "-STOP"))
    return [Remedy("Let it go on.", go_on, undo=stop)]
