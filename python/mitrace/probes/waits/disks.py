"""The Python side of bpf/probes/waits/disks.h."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from mitrace import _native
from mitrace.host import cgroups, io_limits
from mitrace.host.files import c_string
from mitrace.model.capture import Interval
from mitrace.model.tally import OTHER_ROWS
from mitrace.probes.waits.kinds import Kind
from mitrace.probes.waits.tally import DISK_PARTS, Disks, DiskUser, Waits
from mitrace.trace.declarations import declarations
from mitrace.trace.readings import ROW_OTHER, Readings
from mitrace.trace.tasks import U32

C = declarations("waits")
PART_OF = C.numbered("DISK_", DISK_PARTS)
DISK = C.layout("disk", "name major minor")
USER = C.layout("disk_user", "disk pid")
USE = C.layout("disk_use", "name[] requests in_service_ns read_bytes written_bytes is_kernel")
LETS_GO = "kthrotld"  # which makes the requests that a limit has held
USERS_PER_INTERVAL = 4
OUT_OF_SIGHT = 2**32 - 1  # in place of a PID


def add_disks(
    bpf: _native.Object, kinds: Mapping[int, Kind], readings: Readings, interval: Interval
) -> None:
    @cache
    def disk_of(number: int) -> tuple[str, str]:
        """Its name, and its MAJOR:MINOR."""
        name, major, minor = DISK.unpack(bpf.map("disks").get(U32.pack(number)) or bytes(DISK.size))
        return c_string(name) or OTHER_ROWS, f"{major}:{minor}"

    waited_for: dict[int, bool] = {}  # and whether a limit held the target back
    for total in readings.sums:
        if total.series in PART_OF and total.amount and total.row != ROW_OTHER:
            kind, number = divmod(total.row, 1 << C["DISK_KIND_SHIFT"])
            waits, part = interval.view(total.process, Waits), PART_OF[total.series]
            waits.disks[kinds[kind]][disk_of(number)[0]].part_ns[part] += total.amount
            waited_for[number] = waited_for.get(number) or part == "held"
            if part == "held" and (limits := io_limits.over(total.process.pid)):
                waits.io_limits = [it._asdict() for it in limits]
    _add_users(bpf.map("disk_uses"), waited_for, disk_of, interval)


def _add_users(
    uses: _native.Map,
    waited_for: Mapping[int, bool],
    disk_of: Callable[[int], tuple[str, str]],
    interval: Interval,
) -> None:
    for key, value in uses.take_items():
        number, pid = USER.unpack(key)
        if number not in waited_for:
            continue
        comm, requests, in_service_ns, read_bytes, written_bytes, is_kernel = USE.unpack(value)
        name, device = disk_of(number)
        disk = Disks(interval.system[Disks.name]).by_name[name]
        disk.device = device
        disk.cost_ns += in_service_ns
        if pid and not (waited_for[number] and c_string(comm) == LETS_GO):
            user = disk.others[c_string(comm)]
            is_busiest = in_service_ns > user.cost_ns
            user.count += requests
            user.cost_ns += in_service_ns
            user.read_bytes += read_bytes
            user.written_bytes += written_bytes
            if is_busiest and not is_kernel and pid != OUT_OF_SIGHT:
                _describe(user, pid, interval)
    for _, disk in Disks(interval.system[Disks.name]).by_name.items() if waited_for else ():
        disk.others.limit(USERS_PER_INTERVAL)


def _describe(user: DiskUser, pid: int, interval: Interval) -> None:
    """A limit is offered for a cgroup that has none, and that holds nothing of the target."""
    user.pid = pid
    file = None if io_limits.over(pid) else io_limits.own_file(pid, user.limit_key)
    traced = {key.pid for key in interval.processes}
    if file and not traced & cgroups.members(Path(file).parent):
        user.limit_file = file
