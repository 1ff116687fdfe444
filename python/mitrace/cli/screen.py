"""The whole terminal, borrowed: frames go out, keys come in, and all is put back at the end."""

from __future__ import annotations

import os
import re
import select
import signal
import termios
import tty
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from rich.cells import cell_len

from mitrace.cli.streams import STDIN, STDOUT, emit

# The other screen, which keeps the user's own as it is, without a cursor.
BORROW, RETURN = "\x1b[?1049h\x1b[?25l\x1b[2J", "\x1b[?25h\x1b[?1049l"
# A terminal that can shows what lies between these two all at once.
BEGIN_FRAME, END_FRAME = "\x1b[?2026h\x1b[H", "\x1b[?2026l"
STYLE = re.compile(r"\x1b\[[\d;]*m")
KEY = re.compile(r"\x1b(?:\[[\d;]*[A-Za-z~]|O[A-Z])|.", re.DOTALL)
KEYS = {
    sequence: name
    for name, sequences in {
        "up": ("\x1b[A", "\x1bOA", "k"),
        "down": ("\x1b[B", "\x1bOB", "j"),
        "right": ("\x1b[C", "\x1bOC"),
        "left": ("\x1b[D", "\x1bOD"),
        "home": ("\x1b[H", "\x1bOH", "\x1b[1~", "\x1b[7~"),
        "end": ("\x1b[F", "\x1bOF", "\x1b[4~", "\x1b[8~"),
        "page up": ("\x1b[5~",),
        "page down": ("\x1b[6~",),
        "enter": ("\r", "\n"),
        "escape": ("\x1b", "\x7f", "\b"),
        "tab": ("\t",),
        "shift tab": ("\x1b[Z",),
        "?": ("h", "\x1bOP"),
        "q": ("Q", "\x04"),
    }.items()
    for sequence in sequences
}
SUSPEND, RESUME = "\x1a", "\x0c"  # Ctrl-Z, and Ctrl-L, with which any program draws anew
# Left to themselves, these would end or stop us with the terminal still borrowed.
SIGNALS_AS_KEYS = {signal.SIGTSTP: SUSPEND, signal.SIGCONT: RESUME, signal.SIGQUIT: "q"}


class Screen:
    def __init__(self) -> None:
        self.while_suspended: Callable[[], AbstractContextManager[None]] = nullcontext

    def __enter__(self) -> Screen:
        self._settings = termios.tcgetattr(STDIN)
        self._signalled: list[str] = []
        self._handlers = {it: signal.signal(it, self._on_signal) for it in SIGNALS_AS_KEYS}
        self._borrow()
        return self

    def __exit__(self, *_: object) -> None:
        self._return()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    @property
    def size(self) -> tuple[int, int]:
        """Columns and lines. A serial console does not know them."""
        with suppress(OSError):
            if all(size := os.get_terminal_size(STDOUT)):
                return size.columns, size.lines
        return 80, 24

    def draw(self, lines: Sequence[str], width: int) -> None:
        """Each line covers what was there, so nothing is erased, and nothing flickers."""
        lengths = (cell_len(STYLE.sub("", line)) for line in lines)
        padded = (line + " " * (-n % width if n else width) for line, n in zip(lines, lengths))
        emit(BEGIN_FRAME + "\n".join(padded) + END_FRAME)

    def keys(self, timeout_s: float) -> list[str]:
        keys = self._typed() if select.select([STDIN], [], [], timeout_s)[0] else []
        while self._signalled:
            keys.append(self._signalled.pop(0))
        if SUSPEND in keys:
            self._suspend()
        if SUSPEND in keys or RESUME in keys:
            self._borrow()
        return keys

    def _typed(self) -> list[str]:
        typed = ""
        with suppress(OSError):
            typed = os.read(STDIN, 1024).decode(errors="replace")
        # With nothing to read, the terminal has hung up.
        return [KEYS.get(key, key) for key in KEY.findall(typed)] or ["q"]

    def _on_signal(self, number: int, _: object) -> None:
        self._signalled.append(SIGNALS_AS_KEYS[signal.Signals(number)])

    def _suspend(self) -> None:
        """The whole job, as the terminal itself would: a script that started us waits too."""
        self._return()
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        with self.while_suspended():
            os.killpg(0, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, self._on_signal)

    def _borrow(self) -> None:
        with suppress(termios.error):
            tty.setcbreak(STDIN, termios.TCSANOW)
            # As a key, Ctrl-Z cannot stop sudo and bring the shell back before we have tidied up.
            settings = termios.tcgetattr(STDIN)
            settings[tty.CC][termios.VSUSP] = b"\0"
            termios.tcsetattr(STDIN, termios.TCSANOW, settings)
        emit(BORROW)

    def _return(self) -> None:
        emit(RETURN)
        with suppress(termios.error):
            termios.tcsetattr(STDIN, termios.TCSAFLUSH, self._settings)
