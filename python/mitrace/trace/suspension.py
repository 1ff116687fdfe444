"""Putting Ctrl-Z off for a moment, until the trace is ready to be stopped."""

from __future__ import annotations

import signal
from collections.abc import Callable
from contextlib import AbstractContextManager


class Suspension:
    def __init__(
        self, made_ready: Callable[[], AbstractContextManager[None]], is_busy: Callable[[], bool]
    ) -> None:
        """While the trace `is_busy` it cannot be made ready, and must call `carry_out` later."""
        self._made_ready, self._is_busy = made_ready, is_busy
        self._is_asked_for = False

    def __enter__(self) -> Suspension:
        is_ignored = signal.getsignal(signal.SIGTSTP) == signal.SIG_IGN
        signals = () if is_ignored else (signal.SIGTSTP, signal.SIGCONT)
        self._earlier = {it: signal.signal(it, self._on_signal) for it in signals}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            # The screen of `top` takes them over, and outlives the trace.
            if signal.getsignal(number) == self._on_signal:
                signal.signal(number, handler)
        # The rest of the job has stopped, and the shell waits for all of it.
        if self._is_asked_for:
            signal.raise_signal(signal.SIGTSTP)

    def carry_out(self) -> None:
        """If it was asked for, this returns only once the process is continued."""
        if self._is_asked_for:
            with self._made_ready():
                handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
                if self._is_asked_for:  # or it was called off meanwhile
                    self._is_asked_for = False
                    signal.raise_signal(signal.SIGTSTP)
                signal.signal(signal.SIGTSTP, handler)

    def _on_signal(self, number: int, _: object) -> None:
        self._is_asked_for = number == signal.SIGTSTP
        # It may be writing to a reader that has just been stopped, and so never come back.
        if not self._is_busy():
            self.carry_out()
