"""Showing the view of `mitrace top`: on a terminal, with keys, or else as plain frames."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from mitrace.analysis.alarm import WINDOW_NS
from mitrace.cli.screen import Screen
from mitrace.cli.streams import emit, say
from mitrace.render.terminal import Page
from mitrace.top import overview
from mitrace.top.frame import frame
from mitrace.top.view import View
from mitrace.units import SECOND, duration

if TYPE_CHECKING:
    from mitrace.trace.session import Session

RESIZE_CHECK_S = 0.1
REPLAY_STEP_S = 0.5


@contextmanager
def on(view: View, a_terminal: bool) -> Iterator[Player]:
    if not a_terminal:
        yield Plain(view)
        return
    try:
        with suppress(KeyboardInterrupt), Screen() as screen:
            yield Interactive(view, screen)
    finally:
        for saved in view.saved:
            say(saved)


class Player(ABC):
    def __init__(self, view: View) -> None:
        self._view = view
        self._interval_ns = SECOND
        self._for_keys_ns = 0  # CPU time that the user asked for, which the pace leaves out

    def follow(self, session: Session, paced: bool) -> None:
        """If `paced`, intervals grow until this process keeps to the budget too."""
        spent_ns = time.thread_time_ns()
        self._interval_ns = session.options.interval_ns
        for interval in session.capture.intervals:
            if not self._view.quitting:
                self._view.add(interval)
                self._show()
            if self._view.quitting:
                session.stop()
            before_ns, spent_ns = spent_ns, time.thread_time_ns() - self._for_keys_ns
            if paced and (affordable_ns := session.affordable_interval_ns(spent_ns - before_ns)):
                self._interval_ns = session.options.interval_ns = min(affordable_ns, WINDOW_NS)

    @abstractmethod
    def replay(self) -> None: ...

    @abstractmethod
    def _show(self) -> None: ...


class Plain(Player):
    _session: Session | None = None

    def follow(self, session: Session, paced: bool) -> None:
        self._session = session
        for note in self._view.tape.header.notes:
            say(note)
        super().follow(session, paced)

    def replay(self) -> None:
        view = self._view
        if view.message:
            say(view.message)
        for place in range(len(view.tape.losses)):
            if not view.quitting:
                view.go_to(view.tape.moment_ns(place))
                self._show()

    def _show(self) -> None:
        self._view.quitting = not emit(overview.plain_frame(Page(), self._view), self._is_wanted)

    def _is_wanted(self) -> bool:
        return not (self._session and self._session.stopped)


class Interactive(Player):
    def __init__(self, view: View, screen: Screen) -> None:
        super().__init__(view)
        self._screen, self._size = screen, screen.size

    def follow(self, session: Session, paced: bool) -> None:
        def wait(seconds: float) -> None:
            self._answer_keys(seconds)
            if self._view.quitting:
                session.stop()

        view, session.wait = self._view, wait
        self._screen.while_suspended = session.suspended
        view.message = " ".join(view.tape.header.notes)
        self._show()
        super().follow(session, paced)
        # Its last seconds may be the very ones to look at, and to save.
        if session.capture.ending.reason == "exit":
            session.close()
            view.live = view.playing = False
            view.message = "The target has exited. This is now a replay of its last minutes."
            self._browse()

    def replay(self) -> None:
        self._view.go_to(self._view.tape.worst_moment_ns())
        self._browse()

    def _browse(self) -> None:
        view, moved_at = self._view, time.monotonic()
        self._show()
        while not view.quitting:
            self._answer_keys(RESIZE_CHECK_S)
            if not view.playing:
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at >= REPLAY_STEP_S:
                moved_at = time.monotonic()
                view.play_on()
                self._show()

    def _answer_keys(self, timeout_s: float) -> None:
        keys = self._screen.keys(timeout_s)
        if keys or self._screen.size != self._size:
            start_ns = time.thread_time_ns()
            for key in keys:
                self._view.press(key)
            self._show()
            self._for_keys_ns += time.thread_time_ns() - start_ns

    def _show(self) -> None:
        view = self._view
        self._size = width, height = self._screen.size
        if not view.live:
            state = f"replay {view.place + 1}/{len(view.tape.losses)}"
        elif not view.playing:
            state = "paused"
        else:
            state = "live" + f", every {duration(self._interval_ns)}" * (
                self._interval_ns != SECOND
            )
        self._screen.draw(frame(view, width, height, state), width)
