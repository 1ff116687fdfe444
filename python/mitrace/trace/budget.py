"""Keeping a frequent probe within the budget, by running it in randomised windows.

A probe earns credit at the budget's rate, and spends it at the rate at which it costs the worst
hit CPU, whether the target or a bystander runs there. It is paused while it has none. A probe
that costs less than the budget never runs out, and so measures every event.
"""

from __future__ import annotations

import random
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from mitrace.trace.tasks import SHARED
from mitrace.trace.tracer import FrequentTracer
from mitrace.units import MS, SECOND

ACTIVITY = SHARED.layout("activity", "traced others sampling_ns")

# Credit, as the time that it takes to earn. A burst can use up to the cap without a pause.
WINDOW_CREDIT_NS = 250 * MS
MAX_CREDIT_NS = 500 * MS
MIN_WINDOW_NS, MAX_TICK_NS = 4 * MS, 20 * MS
RATE_SPAN_NS = 100 * MS
# If mitrace is held up in a window, paying off all of that debt would blind it for minutes.
MAX_CHARGED_NS = 100 * MS
# Switching and cold caches cost something too, and the calibration sees neither.
HEADROOM = 0.8
# A target that hardly runs is not hurt by losing a large share of next to nothing.
MIN_BUSY_CPUS = 0.1
MAX_SLOWDOWN_SHARE = 0.9


class Reading(NamedTuple):
    at_ns: int
    by_cpu: list[tuple[int, ...]]  # so far: the target's events, others', and the time on stacks


class Load(NamedTuple):
    """What a probe met between two readings."""

    events_per_ns: float  # of the target
    target_share: float  # of the time of the CPU on which it cost the target most
    share: float  # the same for all processes


class Gap(NamedTuple):
    paused_ns: int
    missed_events: float


class Governor:
    def __init__(
        self, probe: FrequentTracer, activity: Callable[[], list[bytes]], budget: float
    ) -> None:
        self.budget = budget
        self.demand = 0.0  # the share that the probe would cost if it never paused
        self.failed = False
        self._probe = probe
        self._activity = activity
        self._busy_cpus = self._running_share = 1.0
        self._lock = threading.Lock()
        self._pause: tuple[int, float] | None = None  # since when, and the events a nanosecond
        self._gap = Gap(0, 0.0)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def observe(self, duration_ns: int, cpu_ns: int, waiting_ns: int) -> None:
        """Tells it how the target used the last interval."""
        if cpu_ns:
            self._busy_cpus = max(MIN_BUSY_CPUS, cpu_ns / duration_ns)
            self._running_share = cpu_ns / (cpu_ns + waiting_ns)

    def take_gap(self) -> Gap:
        """For how long the probe was paused since the last call, and what it missed."""
        with self._lock:
            self._count_pause()
            gap, self._gap = self._gap, Gap(0, 0.0)
        return gap

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        credit_ns = self.budget * MAX_CREDIT_NS
        try:
            while True:
                credit_ns, load = self._window(credit_ns)
                if self._stopping.is_set():
                    return
                credit_ns = self._rest(credit_ns, load)
        except OSError:  # The kernel refused to attach again, perhaps half-way.
            self.failed = True
            with suppress(OSError):
                self._probe.pause()

    def _window(self, credit_ns: float) -> tuple[float, Load]:
        """Lets the probe run until its credit is spent. Returns the debt, and the latest load."""
        readings = deque([self._read()])
        load = Load(0, 0, 0)
        while credit_ns > 0:
            lasts_ns = credit_ns / max(self.demand, self.budget)
            if self._stopping.wait(min(MAX_TICK_NS, max(MIN_WINDOW_NS, lasts_ns)) / SECOND):
                break
            before, now = readings[-1], self._read()
            load = self._load(before, now)
            self.demand = self._demand(load)
            charged_ns = min(MAX_CHARGED_NS, now.at_ns - before.at_ns)
            credit_ns += (self.budget * HEADROOM - self.demand) * charged_ns
            credit_ns = min(credit_ns, self.budget * MAX_CREDIT_NS)

            # The load that a pause stands in for is that since the storm began, not the calm's.
            if self.demand <= self.budget:
                readings.clear()
                credit_ns = max(credit_ns, 1)
            readings.append(now)
            while len(readings) > 2 and now.at_ns - readings[0].at_ns > RATE_SPAN_NS:
                readings.popleft()
        if len(readings) > 1:
            load = self._load(readings[0], readings[-1])
        return credit_ns, load

    def _rest(self, credit_ns: float, load: Load) -> float:
        """Pauses the probe until it has earned a window. The length varies, so that a target
        with a rhythm of its own cannot keep step."""
        # Untraced, the target is quicker by the share that tracing took from it.
        slowdown_share = min(MAX_SLOWDOWN_SHARE, load.target_share / self._running_share)
        start_ns = time.monotonic_ns()
        with self._lock:
            self._pause = start_ns, load.events_per_ns / (1 - slowdown_share)
        self._probe.pause()
        earning = self.budget * HEADROOM
        rest_ns = WINDOW_CREDIT_NS * random.uniform(0.5, 1.5) - credit_ns / earning
        if not self._stopping.wait(rest_ns / SECOND):
            self._probe.resume()
            with self._lock:
                self._count_pause()
                self._pause = None
        return credit_ns + earning * (time.monotonic_ns() - start_ns)

    def _count_pause(self) -> None:
        if self._pause:
            since_ns, events_per_ns = self._pause
            paused_ns = time.monotonic_ns() - since_ns
            self._pause = since_ns + paused_ns, events_per_ns
            self._gap = Gap(
                self._gap.paused_ns + paused_ns, self._gap.missed_events + paused_ns * events_per_ns
            )

    def _read(self) -> Reading:
        by_cpu = self._activity()
        return Reading(time.monotonic_ns(), [ACTIVITY.unpack(counts) for counts in by_cpu])

    def _load(self, before: Reading, after: Reading) -> Load:
        elapsed_ns, cost = after.at_ns - before.at_ns, self._probe.cost
        rates = [
            [(now - then) / elapsed_ns for then, now in zip(earlier, later)]
            for earlier, later in zip(before.by_cpu, after.by_cpu)
        ]
        shares = [
            (own * cost.target_ns + sampling, other * cost.bystander_ns)
            for own, other, sampling in rates
        ]
        return Load(
            sum(own for own, *_ in rates), max(own for own, _ in shares), max(map(sum, shares))
        )

    def _demand(self, load: Load) -> float:
        of_target = load.events_per_ns * self._probe.cost.target_ns / self._busy_cpus
        return min(1.0, max(load.share, of_target))


def share_out(budget: float, governors: list[Governor]) -> None:
    """Cheap probes get what they need and never pause. The dear ones split the rest."""
    left = budget
    for at, governor in enumerate(sorted(governors, key=lambda it: it.demand)):
        governor.budget = left / (len(governors) - at)
        left -= min(governor.demand, governor.budget)
