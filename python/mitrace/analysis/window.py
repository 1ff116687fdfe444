"""The last seconds of a trace that goes on for days, and the verdicts on them."""

from __future__ import annotations

from collections import deque

from mitrace.analysis import verdicts
from mitrace.analysis.fold import Fold, whole_target
from mitrace.model.capture import Header, Interval
from mitrace.model.report import Verdict


class SlidingWindow:
    """It moves an interval at a time or, to take less memory, in steps of `step_ns`."""

    def __init__(self, header: Header, length_ns: int, step_ns: int = 0) -> None:
        self._header, self._length_ns, self._step_ns = header, length_ns, step_ns
        self._steps: deque[Interval] = deque()
        self._stepped_ns = 0
        self._step = Fold(borrows=True)  # the one under way

    @property
    def has_moved(self) -> bool:
        return bool(self._steps)

    @property
    def steps(self) -> list[Interval]:
        return list(self._steps)

    def add(self, interval: Interval) -> bool:
        """True if that ended a step."""
        self._step.add(interval)
        # Half an interval's grace, or jitter would make every other step an interval longer.
        if self._step.total.duration_ns + interval.duration_ns // 2 < self._step_ns:
            return False
        self._steps.append(self._step.total)
        self._stepped_ns += self._step.total.duration_ns
        self._step = Fold(borrows=True)
        while self._stepped_ns - self._steps[0].duration_ns >= self._length_ns - self._step_ns // 2:
            self._stepped_ns -= self._steps.popleft().duration_ns
        return True

    def total(self) -> Interval:
        fold = Fold()
        for step in (*self._steps, self._step.total):
            fold.add(step)
        return fold.total

    def judge(self) -> list[Verdict]:
        return verdicts.judge(whole_target(self._header, self.total()))
