"""The budget of one trace."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from mitrace.host.cpu import isolated_cpus
from mitrace.model.capture import Interval, Usage
from mitrace.trace.backend import Options
from mitrace.trace.budget.estimates import Estimator
from mitrace.trace.budget.shares import Shares
from mitrace.trace.budget.windows import Pause, Windows
from mitrace.trace.readings import Readings
from mitrace.trace.tasks import U32, Tasks, probe_number
from mitrace.trace.tracer import FrequentTracer, Tracer

FRUGAL_HALVINGS = 3  # of the rate of stacks, which leaves each probe about 50 an interval


class Budget:
    """With `--budget off` it pauses nothing, and only works out what the probes cost."""

    def __init__(self, options: Options, tasks: Tasks) -> None:
        self._frugal, self._tasks = options.frugal, tasks
        self._shares = Shares(options.budget) if options.budget else None
        self._estimators: dict[str, Estimator] = {}
        self._windows: dict[str, Windows] = {}
        self._pauses: dict[str, Pause] = {}
        if self._shares:
            tasks.afford_frames(self._shares.frames_per_sample)

    def start(self, tracers: Mapping[str, Tracer]) -> None:
        spares_cpus = bool(isolated_cpus().difference(self._tasks.cpus()))
        for name, tracer in tracers.items():
            if not isinstance(tracer, FrequentTracer):
                continue
            self._estimators[name] = Estimator(name, tracer)
            if self._shares:
                key = U32.pack(probe_number(name))
                activity = partial(self._tasks.bpf.map("activity").get_per_cpu, key)
                share = self._shares.left_for_probes
                self._windows[name] = Windows(tracer, activity, share, self._frugal, spares_cpus)
                self._windows[name].start()

    def share_out(self) -> None:
        if self._shares:
            windows = list(self._windows.values())
            for one, share in zip(windows, self._shares.divide([it.demand for it in windows])):
                one.share = share
                if self._frugal:
                    one.look()

    def end_interval(self) -> None:
        self._pauses = {name: it.take_pause() for name, it in self._windows.items()}

    def make_up_for_pauses(self, readings: Mapping[str, Readings], interval: Interval) -> None:
        """Call this once the probes have collected."""
        cpu_ns = sum(process.view(Usage).cpu_ns for process in interval.processes.values())
        for name, windows in self._windows.items():
            windows.observe(interval.duration_ns, cpu_ns)
            if windows.failed:
                interval.dropped[f"{name}_probe"] += 1
        for name, estimator in self._estimators.items():
            estimator.complete(readings[name], interval, self._pauses.get(name, Pause()))

    def charge(self, interval: Interval) -> None:
        """Takes what no pause saved in this interval from the windows of the next."""
        if self._shares:
            self._shares.charge(interval, pausable=self._windows)
            always = FRUGAL_HALVINGS * self._frugal
            self._tasks.take_fewer_stacks(always + self._shares.halvings_of_stacks)

    def affordable_interval_ns(self, cost_ns: int) -> int | None:
        return self._shares.interval_ns(cost_ns) if self._shares else None

    @contextmanager
    def standing_down(self) -> Iterator[None]:
        for windows in self._working():
            windows.stand_down()
        yield
        for windows in self._working():
            windows.start()

    def _working(self) -> list[Windows]:
        return [it for it in self._windows.values() if not it.failed]

    def stop(self) -> None:
        for windows in self._windows.values():
            windows.stop()
