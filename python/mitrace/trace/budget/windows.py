"""Keeping a frequent probe within its share of the budget, by running it in windows.

A probe earns credit at the rate of its share, and spends it at the rate at which it costs the
worst hit CPU, whether the target or a bystander runs there. A probe that costs less than its share
never runs out, and so measures every event. One that does run out is paused by a flag.

A paused program is still called, which costs something too. Only if that runs up a debt is the
probe detached. To attach or detach, the kernel rewrites its own code and interrupts every CPU, so
that must be rare.
"""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from mitrace.trace.tasks import SHARED
from mitrace.trace.tracer import FrequentTracer
from mitrace.units import MS, SECOND

ACTIVITY = SHARED.layout("activity", "traced others sampling_ns")

# Credit, as the time that it takes to earn. A burst can use up the most without a pause, and can
# run up as large a debt without being detached.
WINDOW_CREDIT_NS = 250 * MS
MAX_CREDIT_NS = 500 * MS
MIN_TICK_NS, MAX_TICK_NS = 4 * MS, 20 * MS
# Fewer wake-ups, at the price of noticing a storm later.
SLOW_TICK_NS = 100 * MS
# Below this part of its share, it leaves the looking to the trace's own thread, which wakes anyway.
# That may be stuck, so it still looks now and then.
QUIET_SHARE, DOZE_NS = 0.1, 2 * SECOND
# If mitrace is held up in a window, paying off all of that debt would blind it for minutes.
MAX_CHARGED_NS = 100 * MS
# Switching and cold caches cost something too, and the calibration sees neither.
HEADROOM = 0.8
# Of its share. A probe that only just affords to stay attached must still get windows.
LEAST_EARNING = 0.1
# A target that hardly runs is not hurt by losing a large share of next to nothing.
MIN_BUSY_CPUS = 0.1

# For how long a probe stays detached. That doubles each time, unless it could stay attached for
# CALM_NS in between.
MIN_ABSENCE_NS, MAX_ABSENCE_NS = SECOND, 60 * SECOND
CALM_NS = 30 * SECOND
# A short trace needs several windows, so its absences are at most this share of its age.
ABSENCE_SHARE = 0.1


class Pause(NamedTuple):
    paused_ns: int = 0
    detached_ns: int = 0  # of that time


class Reading(NamedTuple):
    at_ns: int
    by_cpu: list[tuple[int, ...]]  # so far: the target's events, others', and the time on stacks


class Stopwatch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.is_running = False
        self._since_ns = self._total_ns = 0

    def run(self, running: bool) -> None:
        with self._lock:
            self._count()
            self.is_running = running

    def take_ns(self) -> int:
        with self._lock:
            self._count()
            total_ns, self._total_ns = self._total_ns, 0
        return total_ns

    def _count(self) -> None:
        since_ns, self._since_ns = self._since_ns, time.monotonic_ns()
        self._total_ns += self.is_running * (self._since_ns - since_ns)


class Windows:
    def __init__(
        self,
        probe: FrequentTracer,
        activity: Callable[[], list[bytes]],
        share: float,
        frugal: bool = False,
        spares_cpus: bool = False,
    ) -> None:
        """`spares_cpus`: the host has isolated CPUs, which attaching again would interrupt."""
        self.share = share
        self.demand = 0.0  # the share that the probe would cost if it never paused
        self.failed = False
        self._probe, self._activity = probe, activity
        self._frugal, self._spares_cpus = frugal, spares_cpus
        self._standing = 0.0  # the share that it costs while it is paused and attached
        self._busy_cpus = 1.0
        self._credit_ns = share * MAX_CREDIT_NS
        self._born_ns = self._attached_ns = time.monotonic_ns()
        self._absence_ns = 0.0  # the latest
        self._paused, self._detached = Stopwatch(), Stopwatch()
        self._is_looked_after = False
        self._dozing_from: Reading | None = None
        self._stopping, self._stirred = threading.Event(), threading.Event()

    def start(self) -> None:
        """Also after `stand_down`."""
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def observe(self, duration_ns: int, cpu_ns: int) -> None:
        """Tells it how much the target ran in the last interval."""
        if cpu_ns:
            self._busy_cpus = max(MIN_BUSY_CPUS, cpu_ns / duration_ns)

    def look(self) -> None:
        """From another thread, a few times a second. This one can then doze while all is quiet."""
        self._is_looked_after = True
        if before := self._dozing_from:
            now = self._read()
            if self._costs(before, now)[0] >= QUIET_SHARE * self.share:
                self._stirred.set()

    def take_pause(self) -> Pause:
        """Since the last call."""
        return Pause(self._paused.take_ns(), self._detached.take_ns())

    def stop(self) -> None:
        self._stopping.set()
        self._stirred.set()
        self._thread.join()

    def stand_down(self) -> None:
        """Detaches the probe for a time in which nothing can look after it."""
        self.stop()
        self._stopping.clear()
        try:
            if not self._paused.is_running:
                self._pause()
            if not self._detached.is_running:
                self._detach()
        except OSError:  # Even pausing may have to attach a program.
            self.failed = True

    @property
    def _earning(self) -> float:
        return self.share * HEADROOM

    def _run(self) -> None:
        just_back = False
        try:
            if self._detached.is_running:
                self._attach()
                self._resume()
            while self._measure():
                self._pause()
                storm_goes_on = just_back and self._standing > self._earning
                if storm_goes_on:
                    self._let_it_count()
                just_back = storm_goes_on or not self._stand_by()
                if just_back:
                    self._stay_away()
                if self._stopping.is_set():
                    return
                self._resume()
        except OSError:  # The kernel refused to attach again. The probe stays paused.
            self.failed = True

    def _pause(self) -> None:
        self._paused.run(True)
        self._probe.pause()

    def _resume(self) -> None:
        self._probe.resume()
        self._paused.run(False)

    def _detach(self) -> None:
        self._probe.detach_frequent()
        self._detached.run(True)

    def _attach(self) -> None:
        self._probe.attach_frequent()
        self._detached.run(False)
        self._attached_ns = time.monotonic_ns()

    def _measure(self) -> bool:
        """Lets the probe run until its credit is spent. False if the trace ends first."""
        longest_ns = SLOW_TICK_NS if self._frugal else MAX_TICK_NS
        now = self._read()
        while True:
            if self._is_looked_after and self.demand < QUIET_SHARE * self.share:
                if not self._doze(now):
                    return False
            elif not self._sleep(min(longest_ns, self._credit_ns / max(self.demand, self.share))):
                return False
            before, now = now, self._read()
            self.demand, self._standing = self._costs(before, now)
            self._earn(self._earning - self.demand, now.at_ns - before.at_ns)
            if self.demand <= self.share:
                self._credit_ns = max(self._credit_ns, 1)
            if self._credit_ns <= 0:
                return True

    def _doze(self, before: Reading) -> bool:
        """False if the trace ends."""
        self._dozing_from = before
        self._stirred.wait(DOZE_NS / SECOND)
        self._dozing_from = None
        self._stirred.clear()
        return not self._stopping.is_set()

    def _stand_by(self) -> bool:
        """Waits, attached, until a window is earned. False if that only deepens the debt.

        The wait varies, so that a target with a rhythm of its own cannot keep step.
        """
        earned_in_ns = WINDOW_CREDIT_NS * random.uniform(0.5, 1.5)
        now = self._read()
        while (lacking_ns := self._earning * earned_in_ns - self._credit_ns) > 0:
            gain = self._net_earning()
            room_ns = self._credit_ns + self.share * MAX_CREDIT_NS
            if gain < 0 and room_ns <= 0:
                return False
            if not self._sleep(min(SLOW_TICK_NS, (lacking_ns if gain > 0 else -room_ns) / gain)):
                break
            before, now = now, self._read()
            _, self._standing = self._costs(before, now)
            self._earn(self._net_earning(), now.at_ns - before.at_ns)
        return True

    def _let_it_count(self) -> None:
        if self._probe.counting_ns:
            began_ns = time.monotonic_ns()
            self._sleep(self._probe.counting_ns)
            self._earn(self._net_earning(), time.monotonic_ns() - began_ns)

    def _stay_away(self) -> None:
        self._detach()
        paying_off_ns = min(MAX_ABSENCE_NS, WINDOW_CREDIT_NS - self._credit_ns / self._earning)
        away_ns = max(self._next_absence_ns(), paying_off_ns) * random.uniform(1, 1.25)
        if self._sleep(away_ns):
            self._attach()
            earned_ns = self._credit_ns + self._earning * away_ns
            self._credit_ns = min(max(earned_ns, 1), self.share * MAX_CREDIT_NS)

    def _next_absence_ns(self) -> float:
        if self._spares_cpus:
            return MAX_ABSENCE_NS
        now_ns = time.monotonic_ns()
        calms = (now_ns - self._attached_ns) // CALM_NS
        wanted_ns = self._absence_ns * (0.5**calms if calms else 2)
        if not self._frugal:
            wanted_ns = min(wanted_ns, ABSENCE_SHARE * (now_ns - self._born_ns))
        self._absence_ns = min(MAX_ABSENCE_NS, max(MIN_ABSENCE_NS, wanted_ns))
        return self._absence_ns

    def _net_earning(self) -> float:
        gain = self._earning - self._standing
        return gain if gain < 0 else max(gain, LEAST_EARNING * self.share)

    def _earn(self, rate: float, elapsed_ns: int) -> None:
        gained_ns = rate * (min(MAX_CHARGED_NS, elapsed_ns) if rate < 0 else elapsed_ns)
        self._credit_ns = min(self._credit_ns + gained_ns, self.share * MAX_CREDIT_NS)

    def _sleep(self, duration_ns: float) -> bool:
        """False if the trace ends."""
        return not self._stopping.wait(max(MIN_TICK_NS, duration_ns) / SECOND)

    def _read(self) -> Reading:
        by_cpu = self._activity()
        return Reading(time.monotonic_ns(), [ACTIVITY.unpack(counts) for counts in by_cpu])

    def _costs(self, before: Reading, after: Reading) -> tuple[float, float]:
        """What these events cost if they are measured, and if the probe is paused.

        Each is a share of the worst hit CPU, or else of the target's CPU time.
        """
        elapsed_ns, cost = after.at_ns - before.at_ns, self._probe.cost
        rates = [
            [(now - then) / elapsed_ns for then, now in zip(earlier, later)]
            for earlier, later in zip(before.by_cpu, after.by_cpu)
        ]

        def share(each_ns: float, with_stacks: bool) -> float:
            of_cpu = max(
                own * each_ns + other * cost.bystander_ns + sampling * with_stacks
                for own, other, sampling in rates
            )
            of_target = sum(own for own, *_ in rates) * each_ns / self._busy_cpus
            return min(1.0, max(of_cpu, of_target))

        return share(cost.target_ns, True), share(cost.paused_ns, False)
