"""Finding a cgroup from its path or its systemd unit, with no daemon to ask."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache
from itertools import chain, takewhile
from pathlib import Path

from mitrace.errors import UsageError
from mitrace.host.files import read_text

ROOT = Path("/sys/fs/cgroup")

UNIT_SUFFIXES = (".service", ".scope", ".slice", ".socket", ".mount", ".swap")


def hierarchies(root: Path = ROOT) -> list[Path]:
    """Where cgroups are mounted: version 2 first, then those of version 1 that runtimes use."""
    candidates = [root, root / "unified", root / "systemd", root / "memory", root / "pids"]
    return [path for path in candidates if is_cgroup(path)]


def is_cgroup(path: Path) -> bool:
    return os.path.exists(path / "cgroup.procs")


def cgroup_id(path: Path) -> int:
    """The id by which BPF knows a version 2 cgroup; 0 for version 1, or one that is gone."""
    try:
        return path.stat().st_ino if (path / "cgroup.controllers").exists() else 0
    except OSError:
        return 0


def members(path: Path) -> set[int]:
    """The processes in a cgroup and below it. Those outside our PID namespace are listed as 0."""
    lists = (read_text(Path(folder, "cgroup.procs")) or "" for folder, _, _ in os.walk(path))
    return {int(pid) for text in lists for pid in text.split()} - {0}


def of_process(pid: int, root: Path = ROOT) -> dict[str, Path]:
    """Its cgroups: "cpu", "memory" and "blkio" of version 1, and "" of version 2, but no root."""
    unified = _namespace_root(root) if (root / "cgroup.controllers").exists() else root / "unified"
    found = {}
    for line in (read_text(f"/proc/{pid}/cgroup") or "").splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in {"cpu", "memory", "blkio", ""}.intersection(controllers.split(",")):
            # In a cgroup namespace, what looks like the root is the container's own cgroup.
            folder = Path(os.path.normpath(f"{root / controller if controller else unified}{path}"))
            if is_cgroup(folder) and not _is_root(folder):
                found[controller] = folder
    return found


@cache
def _namespace_root(top: Path) -> Path:
    """Where the paths in /proc/PID/cgroup start. In a pod that mounts its node's cgroups, that is
    at its container's own, and those of other pods begin with `/../..`.
    """
    ours = (read_text("/proc/self/cgroup") or "").rpartition("0::")[2].strip("/")
    for folder in chain([top], walk(top)):
        if str(os.getpid()) in (read_text(folder / ours / "cgroup.procs") or "").split():
            return folder
    return top


def unit_of(pid: int) -> str | None:
    """The innermost service or scope of systemd that it is in."""
    names = (read_text(f"/proc/{pid}/cgroup") or "").replace("\n", "/").split("/")
    return next((it for it in reversed(names) if it.endswith((".service", ".scope"))), None)


def with_ancestors(path: Path) -> list[Path]:
    return list(takewhile(is_cgroup, [path, *path.parents]))


def _is_root(path: Path) -> bool:
    is_v2 = (path / "cgroup.controllers").exists()
    return not (path / "cgroup.events").exists() if is_v2 else (path / "release_agent").exists()


def by_path(path: str, root: Path = ROOT) -> Path:
    """Takes a path in the file system, or one as /proc/PID/cgroup shows it.

    `.slice` may be left out, so that `kubepods` is right with either of the kubelet's drivers.
    """
    relative = path.removeprefix("0::").lstrip("/")
    below = (top / it for it in (relative, f"{relative}.slice") for top in hierarchies(root))
    for candidate in [Path(path).absolute(), *below]:
        if is_cgroup(candidate):
            return candidate
    raise UsageError(f"there is no cgroup {path}. `cat /proc/PID/cgroup` shows a process's own.")


def by_unit(name: str, root: Path = ROOT) -> Path:
    unit = name if name.endswith(UNIT_SUFFIXES) else f"{name}.service"
    for top in hierarchies(root):
        found = [path for path in walk(top) if path.name == unit]
        if found:
            # The system's own unit lies nearer the top than a user's or a container's namesake.
            return min(found, key=lambda path: (len(path.parts), path))
    raise UsageError(f"{unit} has no cgroup, so it is not running. See `systemctl status {unit}`.")


def walk(top: Path) -> Iterator[Path]:
    return (Path(folder) for folder, _, _ in os.walk(top))
