"""`mitrace compare`: did the change hurt, by how much, and can we tell?"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mitrace.cli import flags
from mitrace.cli.streams import emit
from mitrace.errors import UsageError
from mitrace.render.comparison import FORMATS, render
from mitrace.store.folder import captures_in

if TYPE_CHECKING:
    from mitrace.analysis.compare.run import Run

# A side of more captures than this takes its noise from their spread, and needs no intervals.
FEW_CAPTURES = 4


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] BEFORE... --vs AFTER..."
    parser.add_argument(
        "before", nargs="+", metavar="BEFORE", help="captures, or folders of *.mitrace files"
    )
    parser.add_argument(
        "--vs",
        nargs="+",
        action="extend",
        metavar="AFTER",
        help="the same, after the change; with just two paths, --vs may be left out",
    )
    flags.add_output(parser, FORMATS)


def run(arguments: Namespace) -> int:
    from mitrace.analysis.compare.compare import compare
    from mitrace.store.reader import blaming

    before, after = arguments.before, arguments.vs
    if after is None:
        if len(before) != 2:
            raise UsageError("give two sides: BEFORE AFTER, or BEFORE... --vs AFTER...")
        before, after = before[:1], before[1:]
    sides = [_read(files) for files in (_files(before), _files(after))]
    with blaming("one of the captures"):
        comparison = compare(*sides)
        output = render(comparison, arguments.format)
    emit(output)
    return flags.fail_on(arguments, comparison.verdicts)


def _files(paths: Sequence[str]) -> list[str]:
    files = []
    for path in paths:
        found = captures_in(path) if os.path.isdir(path) else [path]
        if not found:
            raise UsageError(f"the folder {path} holds no capture: no file is named *.mitrace.")
        files += found
    return files


def _read(files: Sequence[str]) -> list[Run]:
    from mitrace.analysis.compare.run import summarise
    from mitrace.store.reader import blaming, display_name, open_capture

    runs = []
    for path in files:
        with open_capture(path) as capture, blaming(path):
            few = len(files) <= FEW_CAPTURES
            runs.append(summarise(display_name(path), capture, with_blocks=few))
    return runs
