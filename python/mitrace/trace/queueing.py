"""Why a process waited for a CPU, if not for its neighbours: a quota, or mitrace itself."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from mitrace.host import cgroups, counters
from mitrace.host.files import read_text
from mitrace.model.capture import Interval, ProcessKey, Usage
from mitrace.trace.placements import Placement
from mitrace.units import ratio


class Queueing:
    def __init__(self, placements: Iterable[Placement]) -> None:
        self._own_ns = _own_times_ns()
        self._own_risen_ns = [0 for _ in self._own_ns]
        limited = {path for placement in placements for path in _cgroups_over(placement)}
        self._throttled_ns = {path: counters.throttled_ns(path) for path in limited}
        self._risen_ns: dict[Path, int] = {}

    def end_interval(self) -> None:
        """Call this as the threads' own counters are read, so that both cover the same time."""
        own_before, self._own_ns = self._own_ns, _own_times_ns()
        self._own_risen_ns = [max(0, now - then) for then, now in zip(own_before, self._own_ns)]
        before = self._throttled_ns
        self._throttled_ns = {path: counters.throttled_ns(path) for path in before}
        self._risen_ns = {path: self._throttled_ns[path] - before[path] for path in before}

    def explain(
        self, placements: Mapping[ProcessKey, Placement], interval: Interval, spare_cpus: float
    ) -> None:
        """`spare_cpus`: how many of those that mitrace may use were idle, on average."""
        usages = {key: it.view(Usage) for key, it in interval.processes.items()}
        self._find_own_share(placements, usages, interval.duration_ns, spare_cpus)

        over = {placement: _cgroups_over(placement) for placement in set(placements.values())}
        members = defaultdict(list)
        for key, placement in placements.items():
            for path in over[placement]:
                members[path].append(key)
        known = self._throttled_ns
        self._throttled_ns = {it: known.get(it) or counters.throttled_ns(it) for it in members}
        for path, keys in members.items():
            risen_ns = self._risen_ns.get(path, 0)
            if risen_ns > 0 and (quota := counters.quota(path)):
                throttled = [usages[key] for key in keys]
                cpus = _cpus({placements[key] for key in keys})
                share = _share_of_waiting(risen_ns, throttled, cpus, interval.duration_ns)
                for usage in throttled:
                    _throttle(usage, share, quota)

    def _find_own_share(
        self,
        placements: Mapping[ProcessKey, Placement],
        usages: Mapping[ProcessKey, Usage],
        duration_ns: int,
        spare_cpus: float,
    ) -> None:
        cpu_ns, ran_ns, waited_ns = self._own_risen_ns
        own_cpus = os.sched_getaffinity(0)
        share = _share_of_waiting(cpu_ns, list(usages.values()), len(own_cpus), duration_ns)
        # If we seldom had to wait ourselves, there was a CPU to spare. Where there is none, we
        # still wait for only about half as long as we run, since the scheduler favours a sleeper.
        contention = ratio(2 * waited_ns, ran_ns)
        # That spare CPU may be one that a pinned process cannot use. Work there cannot delay it.
        pinned = {it for it in set(placements.values()) if it.keeps_off(own_cpus)}
        for key, usage in usages.items():
            if usage.waiting_ns:
                most_ns = share * usage.waiting_ns
                # The cpu probe sees who had the CPU, where the rest can only guess.
                seen = (it.cost_ns for _, it in usage.neighbours.items() if it.pid == os.getpid())
                seen_ns = max(seen, default=0)
                if placements.get(key) in pinned:
                    most_ns = likely_ns = contention * most_ns
                else:  # At a high priority we never wait, but the CPUs are then never idle either.
                    likely_ns = max(contention, 1 - spare_cpus) * most_ns
                usage.behind_tracer_ns = round(max(most_ns, seen_ns))
                # The rest of what we took would have gone to its neighbours.
                its_part = ratio(usage.cpu_ns, usage.cpu_ns + usage.waiting_ns)
                usage.cpu_taken_by_tracer_ns = round(
                    its_part * max(likely_ns, min(seen_ns, cpu_ns))
                )


def _own_times_ns() -> list[int]:
    """Our CPU time, and for how long this thread has had a CPU and has waited for one."""
    turns = (read_text("/proc/thread-self/schedstat") or "0 0").split()[:2]
    return [time.process_time_ns(), *map(int, turns)]


def _cgroups_over(placement: Placement) -> list[Path]:
    """A quota anywhere above a process holds it back, as a pod's does its containers."""
    return cgroups.with_ancestors(placement.cpu) if placement.cpu else []


def _share_of_waiting(denied_ns: int, usages: list[Usage], cpus: int, duration_ns: int) -> float:
    """CPUs were denied to them for `denied_ns` in all. On each, every queued thread waited."""
    waiting_ns = sum(usage.waiting_ns for usage in usages)
    threads_on_each = max(1, waiting_ns / (cpus * duration_ns)) if duration_ns else 1
    return ratio(denied_ns * threads_on_each, waiting_ns)


def _cpus(placements: Iterable[Placement]) -> int:
    allowed = {cpu for placement in placements for cpu in placement.allowed_cpus}
    return len(allowed or os.sched_getaffinity(0))


def _throttle(usage: Usage, share: float, quota: counters.Quota) -> None:
    if share * usage.waiting_ns > usage.throttled_ns:
        usage.quota = quota._asdict()
        for _, part in [("", usage), *usage.by_pool.items(), *usage.by_thread.items()]:
            part.throttled_ns = round(share * part.waiting_ns)
