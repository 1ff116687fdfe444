"""Judging the last few seconds of a trace that goes on for days."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from mitrace.analysis import verdicts
from mitrace.analysis.brief import with_brief_summed
from mitrace.analysis.fold import Fold, whole_target
from mitrace.analysis.window import SlidingWindow
from mitrace.model.capture import Header, Interval
from mitrace.model.report import Level, Verdict
from mitrace.model.trigger import WATCH, Trigger
from mitrace.units import SECOND, duration, utc

# As long as a trace by hand, so that the thresholds mean the same.
WINDOW_NS = 10 * SECOND
JUDGE_EVERY_NS = 4 * SECOND
JITTER_NS = SECOND // 10  # intervals that fall short by this much do not put it off


class Finding(NamedTuple):
    verdict: Verdict
    comms: set[str]  # of its processes
    trigger: Trigger


class Alarm:
    def __init__(self, header: Header, level: Level) -> None:
        self._header = header
        self._level = level
        self._window = SlidingWindow(header, WINDOW_NS)
        self._due_in_ns = WINDOW_NS
        self.saw_sickness = False  # at the latest check, whatever the level

    def add(self, interval: Interval) -> None:
        self._window.add(with_brief_summed(interval))
        self._due_in_ns -= interval.duration_ns

    @property
    def due(self) -> bool:
        return self._due_in_ns <= 0

    @property
    def intervals(self) -> list[Interval]:
        """Those that it judges."""
        return self._window.steps

    def check(self) -> list[Finding]:
        """The verdicts on the window that reach the level, worst first."""
        self._due_in_ns = JUDGE_EVERY_NS - JITTER_NS
        window = self._window.total()
        findings = _findings(self._header, window)
        self.saw_sickness = any(verdict.reaches("warning") for verdict in findings)
        return [_finding(it, window) for it in findings if it.reaches(self._level)]


class Replay:
    """Judges again the seconds that set off `mitrace watch`, which the calm would dilute."""

    def __init__(self, header: Header) -> None:
        self._header = header
        span = header.context.get(WATCH, {})
        self._from_ns, self._to_ns = span.get("from_ns") or 0, span.get("to_ns") or 0
        self._fold = Fold()

    def add(self, interval: Interval) -> None:
        if self._from_ns <= interval.start_ns < self._to_ns:
            self._fold.add(interval)

    def verdicts(self) -> list[Verdict]:
        window = self._fold.total
        when = f"In the {duration(window.duration_ns)} from {utc(window.start_ns)[11:-1]} UTC"
        found = _findings(self._header, window)
        return [replace(verdict, summary=f"{when}: {verdict.summary}") for verdict in found]


def _finding(verdict: Verdict, window: Interval) -> Finding:
    pids = set(verdict.pids)
    comms = {process.comm for key, process in window.processes.items() if key.pid in pids}
    why = f"{verdict.level} {verdict.id}: {verdict.summary}"
    end_ns = window.start_ns + window.duration_ns
    return Finding(verdict, comms, Trigger(verdict.id, why, window.start_ns, end_ns))


def _findings(header: Header, window: Interval) -> list[Verdict]:
    """Without `no-data`: a service that is down for a restart is no incident of the kernel's."""
    judged = verdicts.judge(whole_target(header, window))
    return [verdict for verdict in judged if verdict.level != "ok" and verdict.id != "no-data"]
