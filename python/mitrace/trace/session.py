"""One trace, from attaching to detaching."""

from __future__ import annotations

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict

from mitrace import __version__
from mitrace.host.facts import host_facts
from mitrace.host.target import Target
from mitrace.model.capture import Capture, Ending, Header, Interval
from mitrace.model.tally import Json
from mitrace.trace.backend import Backend, Options
from mitrace.trace.command import Command
from mitrace.trace.core import CoreBackend
from mitrace.units import MS, SECOND

POLL_NS = 50 * MS
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Session:
    """Entering attaches the probes. Reading `capture.intervals` then runs the trace."""

    capture: Capture

    def __init__(self, target: Target, options: Options) -> None:
        self.target = target
        self.options = options
        self._backend: Backend = CoreBackend(target, options)
        self._command: Command | None = None
        self._stopped = False

    def __enter__(self) -> Session:
        with ExitStack() as undo:
            for number in STOP_SIGNALS:
                # Under nohup, a hang-up is meant to be ignored.
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    undo.callback(signal.signal, number, signal.signal(number, self.stop))
            header = self._header()
            undo.callback(self._backend.close)
            self._backend.attach(header)
            self._undo = undo.pop_all()
        self._start_ns = time.monotonic_ns()
        header.started_ns = time.time_ns()
        self.capture = Capture(header, self._intervals(), Ending())
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def stop(self, *_: object) -> None:
        """Ends the trace after the interval under way, which is cut short."""
        self._stopped = True

    def host_facts(self) -> Json:
        """As they are now, and as the target sees them."""
        running = self.target.roots or (self.target.running() if self.target.broad else [])
        return host_facts(running[0].pid if running and self.target.kind != "all" else None)

    def _header(self) -> Header:
        return Header(
            version=__version__,
            started_ns=0,
            probes=[],
            target={"kind": self.target.kind, "name": self.target.name},
            options=asdict(self.options),
            host=self.host_facts(),
            notes=list(self.target.notes),
        )

    def _intervals(self) -> Iterator[Interval]:
        if self.target.command:
            self._command = self._backend.launch(self.target.command)
        step_ns, limit_ns = self.options.interval_ns, self.options.duration_ns
        elapsed_ns, reason = 0, None
        while reason is None:
            # Ends lie on a fixed grid, so that time spent on an interval does not add up.
            end_ns = (self._elapsed_ns() // step_ns + 1) * step_ns
            reason = self._wait_until(min(end_ns, limit_ns or end_ns))
            interval = Interval(self.capture.header.started_ns + elapsed_ns)
            interval.duration_ns = self._elapsed_ns() - elapsed_ns
            elapsed_ns += interval.duration_ns
            self._backend.fill(interval)
            yield interval
        self.capture.ending.reason = reason
        self.capture.ending.command = self._command.result if self._command else None

    def _wait_until(self, end_ns: int) -> str | None:
        """Returns the reason to end the trace, if one came up."""
        while True:
            alive = self._backend.poll()
            if not (self._command.running if self._command else alive):
                return "exit"
            if self._stopped:
                return "signal"
            now_ns = self._elapsed_ns()
            if self.options.duration_ns and now_ns >= self.options.duration_ns:
                return "duration"
            if now_ns >= end_ns:
                return None
            time.sleep(min(end_ns - now_ns, POLL_NS) / SECOND)

    def _elapsed_ns(self) -> int:
        return time.monotonic_ns() - self._start_ns
