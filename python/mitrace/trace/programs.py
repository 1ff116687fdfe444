"""A loaded BPF object with its attachments, and why loading one failed."""

from __future__ import annotations

import errno
import logging
import resource
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress

from mitrace import _native
from mitrace.errors import CannotTraceError
from mitrace.host import limits, obstacles

log = logging.getLogger(__name__)

# The sections of programs that perf events call, and of those that mitrace runs itself.
UNATTACHED = ("perf_event", "raw_tp")
# Ends the name of a program that does the work of another whenever the kernel skips that one.
STAND_IN = "_if_skipped"


class Programs:
    def __init__(self, bpf: _native.Object, few_pids: Callable[[], list[int] | None]) -> None:
        """`few_pids` gives the traced processes, or None if the whole host is quicker to walk."""
        self.bpf, self._few_pids = bpf, few_pids
        self._links: dict[str, _native.Link] = {}
        self._skipped = 0

    def attach(self, *names: str) -> None:
        """Attaches the named programs in order, or else every tracepoint and iterator."""
        sections = self.bpf.programs()
        for name in names or sorted(name for name in sections if sections[name] not in UNATTACHED):
            if name not in self._links:
                self._links[name] = self.bpf.attach(name)

    def is_attached(self, name: str) -> bool:
        return name in self._links

    def detach(self, *names: str) -> None:
        """Detaches the named programs in order, or else all."""
        for name in names or list(self._links):
            if link := self._links.pop(name, None):
                link.close()

    def detach_from_events(self) -> None:
        """Leaves the iterators, which run only when they are asked to."""
        for name, section in self.bpf.programs().items():
            if not section.startswith("iter/"):
                self.detach(name)

    def iterate(self, name: str) -> bytes:
        """Over the traced processes, and perhaps over all others too."""
        pids = self._few_pids()
        return self.iterate_host(name) if pids is None else self.bpf.iterate_over(name, pids)

    def iterate_host(self, name: str) -> bytes:
        return self._links[name].iterate()

    def take_skipped(self, but: Container[str] = ()) -> int:
        """Runs that the kernel left out since the last call."""
        before = self._skipped
        runs = {name: it for name, it in self.bpf.skipped_runs().items() if name not in but}
        for name in list(runs):
            if name + STAND_IN in runs:  # An event is lost only if both were skipped.
                runs[name] = min(runs[name], runs.pop(name + STAND_IN))
        self._skipped = sum(runs.values())
        return max(0, self._skipped - before)


@contextmanager
def loading(what: str) -> Iterator[None]:
    """Lifts the memlock limit meanwhile. Threads may use this at once only inside an outer one."""
    memlock = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    for ceiling in (memlock[1], resource.RLIM_INFINITY):
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (ceiling, ceiling))
    start_s = time.monotonic()
    try:
        with explaining_refusal(what):
            limits.require_room()
            yield
        log.info("loaded %s in %.0f ms", what, 1000 * (time.monotonic() - start_s))
    finally:
        # A traced command must inherit the user's limit, not ours.
        resource.setrlimit(resource.RLIMIT_MEMLOCK, memlock)


@contextmanager
def explaining_refusal(what: str) -> Iterator[None]:
    """Turns the kernel's refusal into a cause and a cure."""
    try:
        yield
    except OSError as error:
        log.info("the kernel refused %s:\n%s", what, error.strerror or error)
        raise limits.behind(error) or CannotTraceError(_explain(what, error)) from error


def _explain(what: str, error: OSError) -> str:
    detail = str(error.strerror or error)
    obstacle = obstacles.missing_btf() or obstacles.missing_privilege() or obstacles.lockdown()
    if obstacle is None and detail.startswith("perf event"):
        obstacle = obstacles.paranoid_perf()
    elif obstacle is None and error.errno == errno.EPERM and _maps_count_as_locked_memory():
        obstacle = obstacles.low_memlock()
    if obstacle:
        return str(obstacle)
    return (
        f"The kernel refused {what}: {detail.splitlines()[-1]}. mitrace needs Linux 5.10 or later, "
        "and a seccomp or LSM policy that allows bpf() and perf_event_open(). "
        "-v shows the kernel's whole answer."
    )


def _maps_count_as_locked_memory() -> bool:
    """That ended in Linux 5.11, which libbpf too recognises by this helper."""
    return "BPF_FUNC_ktime_get_coarse_ns" not in _native.KernelTypes().enum_values("bpf_func_id")
