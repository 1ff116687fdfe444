"""One trace, from attaching to detaching."""

from __future__ import annotations

import logging
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict

from mitrace import __version__
from mitrace.errors import CannotTraceError, MitraceError
from mitrace.host import companions
from mitrace.host.facts import host_facts
from mitrace.host.target import Target, nothing
from mitrace.model.capture import Capture, Ending, Header, Interval
from mitrace.model.tally import Json
from mitrace.privacy.masking import masked
from mitrace.trace.backend import Backend, Options
from mitrace.trace.command import Command
from mitrace.trace.companion import Companion, finish_all
from mitrace.trace.core import CoreBackend
from mitrace.trace.suspension import Suspension
from mitrace.trace.watchdog import Watchdog, wait_unless_stuck
from mitrace.units import MS, SECOND

log = logging.getLogger(__name__)

POLL_NS, FRUGAL_POLL_NS = 50 * MS, 250 * MS
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Session:
    """Entering attaches the probes. Reading `capture.intervals` then runs the trace."""

    capture: Capture

    def __init__(self, target: Target, options: Options) -> None:
        self.target = target
        self.options = options
        self._backend: Backend = _backend(target, options)
        self._companions: list[Companion] = []
        self._command: Command | None = None
        self.stopped = self._detached = False
        self._using_backend = threading.Lock()
        self._taken: deque[Interval] = deque()  # from the backend, and not yet passed on
        self._taken_until_ns = 0
        self._reason: str | None = None  # for ending, once the last interval is taken
        # For some seconds, or fewer. It returns True to end the interval early.
        self.wait: Callable[[float], bool | None] = time.sleep

    def __enter__(self) -> Session:
        with ExitStack() as undo:
            # Under nohup, a hang-up is meant to be ignored.
            under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            signals = [it for it in STOP_SIGNALS if it != signal.SIGHUP or not under_nohup]
            for number in signals:
                undo.callback(signal.signal, number, signal.signal(number, self.stop))
            self._suspension = undo.enter_context(Suspension(self.suspended, self._is_busy))
            log.info("attaching to %s %s: %s", self.target.kind, self.target.name, self.options)
            header = self._header()
            undo.callback(self._backend.close)
            self._attach(header)
            if self.stopped and self.target.command:
                raise KeyboardInterrupt  # rather than start it, and leave it running untraced
            self._undo = undo.pop_all()
        self._start_ns = time.monotonic_ns()
        header.started_ns = time.time_ns()
        self.capture = masked(Capture(header, self._intervals(), Ending()))
        self._undo.callback(Watchdog(signals, self.options.duration_ns, self._end_by_force).cancel)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._undo, self._using_backend:
            self._reason = self._reason or "signal"  # so that the watchdog takes no more
            for companion in self._companions:
                companion.finish()

    def stop(self, *_: object) -> None:
        """Ends the trace after the interval under way, which is cut short."""
        self.stopped = True

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """For while mitrace is stopped, and so could not pause a probe that costs too much."""
        with self._using_backend:
            has_ended = self._reason or self._detached
            with nullcontext() if has_ended else self._backend.standing_down():
                yield

    def affordable_interval_ns(self, cost_ns: int) -> int | None:
        return self._backend.affordable_interval_ns(cost_ns)

    def host_facts(self) -> Json:
        """As they are now, and as the target sees them."""
        running = self.target.roots or ([] if self.target.kind == "all" else self.target.running())
        return host_facts(running[0].pid if running else None)

    def _is_busy(self) -> bool:
        """Until the first interval is taken, probes and programs may still be starting."""
        return not self._taken_until_ns or self._using_backend.locked()

    def _attach(self, header: Header) -> None:
        try:
            self._backend.attach(header)
        except CannotTraceError as error:
            if self.options.backend == "core" and _bpftrace_works(self.options.probes, header):
                hint = "bpftrace works here, so try `--backend bpftrace`."
                raise CannotTraceError(f"{error} {hint}") from error
            raise

    def _header(self) -> Header:
        return Header(
            version=__version__,
            started_ns=0,
            probes=[],
            target={"kind": self.target.kind, "name": self.target.name},
            options=asdict(self.options),
            host=self.host_facts(),
            context={"companions": companions.installed()},
            notes=list(self.target.notes),
        )

    def _intervals(self) -> Iterator[Interval]:
        if not self._detached:
            self._start_programs()
        limit_ns = self.options.duration_ns
        while self._reason is None or self._taken:
            step_ns = self.options.interval_ns  # `top` changes it on the way
            # Ends lie on a fixed grid, so that time spent on an interval does not add up.
            end_ns = (self._elapsed_ns() // step_ns + 1) * step_ns
            self._take_interval(self._wait_until(min(end_ns, limit_ns or end_ns)))
            if self._reason:
                self._detach()
            while self._taken:
                yield self._taken.popleft()
        log.info("the trace ends by %s", self._reason)
        self.capture.ending.reason = self._reason
        self.capture.ending.command = self._command.result if self._command else None
        self.capture.ending.companions = finish_all(self._companions)

    def _start_programs(self) -> None:
        if self.target.command:
            self._command = self._backend.launch(self.target.command)
        for name in self.options.companions:
            self._companions.append(Companion(name, self._only_pid()))

    def _take_interval(self, reason_to_end: str | None) -> None:
        with self._using_backend:
            if self._reason:
                return
            header, now_ns = self.capture.header, self._elapsed_ns()
            interval = Interval(header.started_ns + self._taken_until_ns)
            interval.duration_ns = now_ns - self._taken_until_ns
            if self._detached:  # by force, so it holds time that no probe saw
                interval.dropped.update(f"{probe}_probe" for probe in header.probes)
            if reason_to_end:
                self._backend.expect_end()
            self._backend.fill(interval)
            self._taken_until_ns += interval.duration_ns
            self._taken.append(interval)
            self._reason = reason_to_end

    def _end_by_force(self) -> None:
        """On the watchdog's thread. Taking the last interval may hang as well."""
        reason = "duration" if self._is_over() else "signal"
        last = threading.Thread(target=self._take_interval, args=[reason], daemon=True)
        last.start()
        wait_unless_stuck(last)
        self._detach()

    def _detach(self) -> None:
        self._detached = True
        self._backend.detach()
        for companion in self._companions:
            companion.interrupt()

    def _is_over(self) -> bool:
        return bool(self.options.duration_ns and self._elapsed_ns() >= self.options.duration_ns)

    def _only_pid(self) -> int | None:
        if self._command:
            return self._command.pid
        return self.target.roots[0].pid if len(self.target.roots) == 1 else None

    def _wait_until(self, end_ns: int) -> str | None:
        """Returns the reason to end the trace, if one came up."""
        while True:
            self._suspension.carry_out()
            with self._using_backend:
                if self._reason:
                    return self._reason
                alive = self._backend.poll()
            if self.stopped:  # first, since Ctrl-C also reaches the command
                return "signal"
            if not (self._command.running if self._command else alive):
                return "exit"
            now_ns = self._elapsed_ns()
            if self._is_over():
                return "duration"
            if now_ns >= end_ns:
                return None
            poll_ns = FRUGAL_POLL_NS if self.options.frugal else POLL_NS
            if self.wait(min(end_ns - now_ns, poll_ns) / SECOND):
                return None

    def _elapsed_ns(self) -> int:
        return time.monotonic_ns() - self._start_ns


def _backend(target: Target, options: Options) -> Backend:
    if options.backend == "core":
        return CoreBackend(target, options)
    from mitrace.trace.bpftrace.backend import BpftraceBackend

    return BpftraceBackend(target, options)


def _bpftrace_works(probes: list[str], header: Header) -> bool:
    """One probe will tell, and each script takes seconds to compile on a host in trouble."""
    backend = _backend(nothing(), Options(probes[:1], backend="bpftrace"))
    try:
        backend.attach(header)
    except (MitraceError, OSError):  # The failure that led here is the one to tell of.
        return False
    finally:
        backend.close()
    return True
