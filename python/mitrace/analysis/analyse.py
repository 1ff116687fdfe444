"""The fold from a capture to its report. A live trace and a saved one both come through here."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from mitrace.analysis import account
from mitrace.analysis.alarm import Replay
from mitrace.analysis.figures import percentiles
from mitrace.analysis.fold import Fold, Timeline, whole_target
from mitrace.analysis.quality import budget_notes, quality
from mitrace.analysis.subject import Subject
from mitrace.analysis.verdicts import judge, ruled_out
from mitrace.model.capture import Capture, Header, Interval, Usage
from mitrace.model.report import Moment, Report
from mitrace.model.stacks import Frame, Stack
from mitrace.model.tally import Json
from mitrace.model.views import TallyView
from mitrace.registry import reporting
from mitrace.units import utc

LISTED_PROCESSES = 100


def analyse(capture: Capture, *, in_full: bool = False) -> Report:
    """`in_full` is for a format in which the reader explores: see `Report.steps`."""
    fold, timeline, replay = Fold(), Timeline(in_full), Replay(capture.header)
    for interval in capture.intervals:
        fold.add(interval)
        timeline.add(interval)
        replay.add(interval)

    header, trace = capture.header, fold.total
    target = whole_target(header, trace)
    whole = replace(target, in_full=True) if in_full else target
    # PID 0 is a sum of light processes, or a name in brackets for an owner that is not known.
    listed = [key for key in target.keys if key.pid or key.group.startswith("[")]
    listed = listed[whole.listed(LISTED_PROCESSES)]
    others = [key for key in target.keys if key not in listed]
    start_ns = trace.start_ns or header.started_ns
    for probe in header.probes:
        for moment in () if reporting(probe).has_true_lengths(target) else timeline.moments:
            moment.tally(probe).histograms.pop("latency", None)
    verdicts = judge(target, replay.verdicts())
    return Report(
        header=header,
        ending=capture.ending,
        start_ns=start_ns,
        started=utc(start_ns),
        duration_ns=trace.duration_ns,
        process_count=len(target.pids) + fold.folded_processes,
        processes=[
            process_figures(target.part([key])) | {"pid": key.pid, "start_ns": key.start_ns}
            for key in listed
        ],
        process_keys=listed,
        others=process_figures(target.part(others)),
        total=process_figures(whole),
        account=account.account(target) if account.is_kept(header) else None,
        system=_system_figures(target),
        verdicts=verdicts,
        ruled_out=ruled_out(target, verdicts),
        quality=quality(target, capture.ending),
        budget_notes=budget_notes(target),
        timeline=timeline.moments,
        steps=timeline.steps,
        trace=trace,
        moments=[_moment_figures(header, moment, start_ns) for moment in timeline.moments],
        stacks={probe: _labelled_stacks(trace, probe) for probe in header.probes},
    )


def process_figures(subject: Subject) -> Json:
    """A process, or a sum of them, as the JSON shows it."""
    process = probe_figures(subject)
    if account.is_kept(subject.header):
        process["account"] = account.figures(subject)
    return process


def probe_figures(subject: Subject) -> Json:
    """The same without its account, which takes a ledger for each of its threads."""
    process: Json = {
        "pid": None,
        "start_ns": None,
        "comm": subject.process.comm or None,
        "cpu_ns": subject.cpu_ns,
        "waiting_ns": subject.usage.waiting_ns,
        "wall_ns": subject.usage.wall_ns,
        "time_ns": account.wall_time(subject),
        "lost_ns": {probe: subject.of_probe(probe).cost_ns for probe in subject.header.probes},
        **{probe: reporting(probe).figures(subject) for probe in subject.header.probes},
    }
    for probe in subject.header.probes:
        process |= reporting(probe).more_figures(subject)
    if subject.container:
        process["container"] = subject.container
    for path in subject.header.unavailable:
        _blank(process, path.split("."))
    return process


def _system_figures(target: Subject) -> dict[str, Json]:
    system = {
        probe: figures(target)
        for probe in target.header.probes
        if (figures := reporting(probe).system)
    }
    for path in target.header.unavailable:
        _blank({"system": system}, path.split("."))
    return system


def _blank(node: object, path: list[str]) -> None:
    """Sets the figure at `path` to None. `*` stands for every member of a list or an object."""
    if isinstance(node, list) and path[0] == "*" and path[1:]:
        for member in node:
            _blank(member, path[1:])
    elif isinstance(node, dict):
        for key in list(node) if path[0] == "*" else {path[0]} & node.keys():
            if path[1:]:
                _blank(node[key], path[1:])
            else:
                node[key] = None


def _moment_figures(header: Header, moment: Moment, start_ns: int) -> Json:
    def headline(probe: str) -> Json:
        events = TallyView(moment.tally(probe))
        return {"count": events.count, "lost_ns": events.cost_ns, **percentiles(events.latency)}

    return {
        "offset_ns": moment.start_ns - start_ns,
        "duration_ns": moment.duration_ns,
        "cpu_ns": Usage(moment.tally(Usage.name)).cpu_ns,
        **{probe: headline(probe) for probe in header.probes},
    }


def _labelled_stacks(trace: Interval, probe: str) -> Counter[Stack]:
    stacks: Counter[Stack] = Counter()
    for process in trace.processes.values():
        if probe in process.tallies:
            label = Frame(process.comm, "label")
            for stack, weight_ns in process.tallies[probe].stacks.items():
                stacks[(label, *stack)] += weight_ns
    return stacks
