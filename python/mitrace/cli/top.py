"""`mitrace top`: which process is sick, live or in a capture."""

from __future__ import annotations

import math
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mitrace.analysis.garbage import collecting_rarely
from mitrace.cli import flags, suggestions
from mitrace.cli.streams import STDIN, STDOUT, say
from mitrace.errors import FileError, UsageError
from mitrace.top import GROUPINGS
from mitrace.units import SECOND

LONG_CAPTURE_INTERVALS = 300


def configure(parser: ArgumentParser) -> None:
    flags.add_target(parser)
    parser.usage = "%(prog)s [options] [TARGET | FILE]"
    parser.add_argument("file", nargs="?", metavar="FILE", help="a capture to replay")
    flags.add_tracing(parser, "until q", "1 s, or longer to keep within the budget")
    parser.set_defaults(interval=None)
    group = parser.add_argument_group("view")
    group.add_argument(
        "--by",
        type=str.lower,
        choices=GROUPINGS,
        default=GROUPINGS[0],
        help="what a row stands for; a container counts as a unit (default: %(default)s)",
    )
    group.add_argument(
        "--output-dir",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="where the key s saves a capture (default: here)",
    )


@collecting_rarely()
def run(arguments: Namespace) -> int:
    if not arguments.output_dir.is_dir():
        raise FileError(f"cannot save in {arguments.output_dir}: there is no such folder.")
    on_a_terminal = os.isatty(STDIN) and os.isatty(STDOUT) and os.environ.get("TERM") != "dumb"
    if arguments.file is None:
        arguments.all = arguments.all or not flags.has_target(arguments)
    elif suggestions.names_pids(arguments.file) and (
        arguments.pid or not flags.has_target(arguments)
    ):
        arguments.pid = [arguments.file, *(arguments.pid or [])]
    elif flags.has_target(arguments):
        raise UsageError("give either a target or a capture, not both.")
    elif suggestions.is_a_file(arguments.file):
        return _replay(arguments, on_a_terminal)
    else:
        raise suggestions.as_a_target(
            "top", [arguments.file], f"there is no capture {arguments.file}"
        )
    return _trace(arguments, on_a_terminal)


def _trace(arguments: Namespace, on_a_terminal: bool) -> int:
    from mitrace.cli.trace import COMMAND_FAILED, announce
    from mitrace.trace.session import Session

    if arguments.command and on_a_terminal:
        raise UsageError(
            "a command would share the terminal with top. Start it in another, and use --comm."
        )
    paced, arguments.interval = not arguments.interval, arguments.interval or SECOND
    with Session(flags.target(arguments), flags.options(arguments, None)) as session:
        announce(session)

        from mitrace.cli import player
        from mitrace.store.backlog import Backlog
        from mitrace.top.tape import KEPT_NS, Tape
        from mitrace.top.view import View

        tape = Tape(session.capture.header, Backlog(KEPT_NS))
        view = View(tape, arguments.by, arguments.output_dir, live=True)
        with player.on(view, on_a_terminal) as shown:
            shown.follow(session, paced)
    return COMMAND_FAILED if session.capture.ending.command_failed else 0


def _replay(arguments: Namespace, on_a_terminal: bool) -> int:
    from mitrace.cli import player
    from mitrace.store.backlog import Backlog
    from mitrace.store.reader import blaming, display_name, open_capture
    from mitrace.store.selection import Selection
    from mitrace.top.tape import Tape
    from mitrace.top.view import View

    with blaming(arguments.file):
        with open_capture(arguments.file) as whole:
            capture = Selection(probes=arguments.probe or ()).apply(
                flags.with_norms(whole, arguments)
            )
            tape = Tape(capture.header, Backlog(math.inf, math.inf))
            for count, interval in enumerate(capture.intervals):
                tape.add(interval)
                if count == LONG_CAPTURE_INTERVALS and on_a_terminal:
                    say(f"Reading {display_name(arguments.file)}, which is long.")
        if not tape.losses:
            raise FileError(f"{display_name(arguments.file)} has no interval to replay.")
        view = View(tape, arguments.by, arguments.output_dir, live=False)
        if capture.ending.reason is None:
            view.message = "The capture is cut short: the trace did not end cleanly."
        with player.on(view, on_a_terminal) as shown:
            shown.replay()
    return 0
