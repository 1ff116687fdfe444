"""What the engine reports, compares and exports of this probe."""

from __future__ import annotations

from mitrace.analysis.subject import Subject
from mitrace.probe import Reporting
from mitrace.probes.requests import figures, latency, panels, rules, service
from mitrace.probes.requests.compare import RequestsEvents
from mitrace.probes.requests.metrics import METRICS
from mitrace.probes.requests.tally import Requests


def _are_all_timed(subject: Subject) -> bool:
    return sum(it.count for it in service.timed(subject).values()) == subject.view(Requests).count


REPORTING = Reporting(
    figures=figures.figures,
    rows=lambda _: (),  # those of requests pass side by side with its threads': see `service`
    service=service.service,
    whole_requests=figures.whole_requests,
    topics=(),
    all_clear=rules.all_clear,
    symptom=panels.symptom,
    latency=latency.latency,
    has_true_lengths=_are_all_timed,
    panels=panels.panels,
    lost_words="in slow requests",
    stacks_title="Time of requests, by code",
    events=RequestsEvents(),
    metrics=METRICS,
    coverage=rules.coverage,
)
