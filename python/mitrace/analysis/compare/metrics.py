"""What is read from each run. Which metrics are primary is fixed here, before any data is seen."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from mitrace.analysis.compare.run import Run
from mitrace.analysis.compare.sides import Sides
from mitrace.analysis.compare.tolls import TOLLS, KernelEntry, Toll
from mitrace.analysis.figures.common import PERCENTILES
from mitrace.analysis.subject import Subject
from mitrace.model.histogram import Histogram, bucket_start
from mitrace.units import ratio

# - outcome: how long a command took, which is what all the rest is only a means to
# - time:    the time lost to a probe's events, which is their count times their cost
# - cost:    the cost of a typical event
# - tail:    the cost of a slow one
# - load:    how much work there was
Role = Literal["outcome", "time", "cost", "tail", "load"]

MIN_EVENTS_BEYOND = 3  # or a percentile is only the maximum under another name


@dataclass(frozen=True)
class Metric:
    name: str
    role: Role
    read: Callable[[Run, Subject], float | None]
    primary: bool = False
    toll: Toll | None = None
    needs: tuple[str, ...] = ()  # figures of a report that it is made from, beside its own name

    @property
    def per_event(self) -> bool:
        return self.role in ("cost", "tail")

    def measured_in(self, subject: Subject) -> bool:
        return all(map(subject.measures, (self.name, *self.needs)))


def _counter(name: str, counter: str, role: Role = "load") -> Metric:
    probe = name.partition(".")[0]
    return Metric(name, role, lambda _, it: it.tally(probe).counters[counter], toll=TOLLS[probe])


def _retransmit_share(_: Run, subject: Subject) -> float | None:
    counters = subject.tally("tcp").counters
    return ratio(counters["count"], counters["sent"]) if counters["sent"] else None


CPU = Metric("cpu_ns", "load", lambda _, it: it.cpu_ns, primary=True)
ENTRY = KernelEntry()
# Beside the figures that every probe has.
EXTRAS = {
    "faults": [_counter("faults.major", "major")],
    "thp": [
        _counter("thp.compaction_stalls", "compaction.count"),
        _counter("thp.compaction_ns", "compaction.ns", "time"),
    ],
    "syscalls": [
        Metric(ENTRY.time_path, "cost", lambda _, it: ENTRY.each_ns(it), primary=True, toll=ENTRY)
    ],
    "tcp": [
        _counter("tcp.retransmits", "count"),
        _counter("tcp.timeouts", "timeouts"),
        Metric("tcp.retransmit_share", "cost", _retransmit_share, toll=TOLLS["tcp"]),
    ],
}


def metrics(sides: Sides, comm: str) -> list[Metric]:
    """Those to compare for the processes of one name, or for the whole target."""
    headline = comm == sides.scopes[0]
    found = list(_of_command()) if sides.of_commands and headline else [CPU]
    if not sides.traced_alike:
        found = [replace(metric, primary=False) for metric in found]
    for probe in sides.probes:
        found += _of_toll(TOLLS[probe])
        found += EXTRAS[probe]
    # Tracing that costs more also slows the rate at which a process gets through its work.
    if not sides.traced_alike and sides.per == "second":
        found = [replace(metric, primary=metric.primary and metric.per_event) for metric in found]
    # A command is one piece of work, however many programs it runs.
    if sides.of_commands and not headline:
        found = [replace(metric, primary=False) for metric in found]
    subjects = [run.subject(comm) for run in sides.runs if run.header.unavailable]
    return [metric for metric in found if all(map(metric.measured_in, subjects))]


def _of_command() -> Iterator[Metric]:
    yield Metric("command.wall_ns", "outcome", partial(_times, ["wall_ns"]), primary=True)
    yield Metric("command.cpu_ns", "outcome", partial(_times, ["user_ns", "system_ns"]), True)
    for name in ("user_ns", "system_ns"):
        yield Metric(f"command.{name}", "outcome", partial(_times, [name]))


def _times(names: list[str], run: Run, _: Subject) -> float | None:
    return sum(run.command[name] for name in names) if run.command else None


def _of_toll(toll: Toll) -> Iterator[Metric]:
    def mean_ns(_: Run, subject: Subject) -> float | None:
        count = toll.count(subject)
        return toll.lost_ns(subject) / count if count else None

    def percentile_ns(rank: int, _: Run, subject: Subject) -> float | None:
        latency = subject.tally(toll.probe).histograms["latency"]
        beyond = latency.count * (100 - rank) / 100
        enough = beyond * subject.traced_share(toll.probe) >= MIN_EVENTS_BEYOND
        # Where events that were preempted fill the tail, it measures the neighbours.
        clean = beyond >= 2 * subject.tally(toll.probe).histograms["wait.preempted"].count
        return quantile_ns(latency, rank / 100) if enough and clean else None

    metric = partial(Metric, primary=True, toll=toll)
    counted, timed = (toll.count_path,), (toll.time_path,)
    yield metric(toll.lost_name, "time", lambda _, it: toll.lost_ns(it), needs=timed)
    yield metric(toll.count_name, "load", lambda _, it: toll.count(it), needs=counted)
    yield metric(toll.mean_name, "cost", mean_ns, needs=counted + timed)
    for rank in PERCENTILES:
        name, read = f"{toll.probe}.p{rank}_ns", partial(percentile_ns, rank)
        role: Role = "cost" if rank == 50 else "tail"
        yield metric(name, role, read, primary=rank == toll.primary_tail, needs=timed)


def quantile_ns(histogram: Histogram, share: float) -> float:
    """Interpolated, because a bucket is 3% wide: as much as the changes that are looked for."""
    remaining = share * histogram.count
    for bucket, count in sorted(histogram.buckets.items()):
        if 0 < remaining <= count:
            start, end = bucket_start(bucket), bucket_start(bucket + 1)
            return start + (end - start) * remaining / count
        remaining -= count
    return histogram.max_ns
