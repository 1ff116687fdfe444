"""The verdicts on the last minute."""

from __future__ import annotations

from collections import deque

from mitrace.analysis import verdicts
from mitrace.analysis.analyse import whole_target
from mitrace.analysis.fold import Fold
from mitrace.model.capture import Header, Interval
from mitrace.model.report import Verdict
from mitrace.units import SECOND

WINDOW_NS = 60 * SECOND
STEP_NS = 10 * SECOND


class Recent:
    """The window moves in steps, since judging costs much more than an interval does."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._steps: deque[Interval] = deque()
        self._step = Fold()

    def add(self, interval: Interval) -> bool:
        """True if it is time to judge: at the end of a step, and all through the first."""
        self._step.add(interval)
        # Half an interval's grace, or jitter would make every other step an interval longer.
        if self._step.total.duration_ns + interval.duration_ns // 2 < STEP_NS:
            return not self._steps
        self._steps.append(self._step.total)
        self._step = Fold()
        while sum(step.duration_ns for step in list(self._steps)[1:]) > WINDOW_NS - STEP_NS // 2:
            self._steps.popleft()
        return True

    def judge(self) -> list[Verdict]:
        window = Fold()
        for step in (*self._steps, self._step.total):
            window.add(step)
        return verdicts.judge(whole_target(self._header, window.total))
