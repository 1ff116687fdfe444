"""The limits that cgroups of either version put on the use of a disk."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from mitrace.host import cgroups
from mitrace.host.files import read_fields
from mitrace.model.io_limit import FILES_OF_VERSION_1, IoLimit


def over(pid: int) -> list[IoLimit]:
    """Those of its cgroup and of all above that."""
    groups = cgroups.of_process(pid)
    own = groups.get("blkio") or groups.get("")
    return [limit for it in (cgroups.with_ancestors(own) if own else ()) for limit in _of(it)]


def own_file(pid: int, key: str) -> str | None:
    """The file in which its cgroup would get such a limit."""
    groups = cgroups.of_process(pid)
    if "blkio" in groups:
        return str(groups["blkio"] / FILES_OF_VERSION_1[key])
    return str(groups[""] / "io.max") if "" in groups and (groups[""] / "io.max").exists() else None


def _of(cgroup: Path) -> Iterator[IoLimit]:
    for device, settings in read_fields(file := cgroup / "io.max", " ").items():
        for key, _, value in (it.partition("=") for it in settings.split()):
            if value.isdecimal():
                yield IoLimit(str(file), device, key, int(value))
    for key, name in FILES_OF_VERSION_1.items():
        for device, value in read_fields(file := cgroup / name, " ").items():
            yield IoLimit(str(file), device, key, int(value))
