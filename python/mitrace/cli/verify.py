"""`mitrace verify`: is this capture whole and unaltered?"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from mitrace.cli.streams import emit
from mitrace.render.names import printable
from mitrace.store.reader import DamageError, display_name, open_reader
from mitrace.units import duration, plural

DAMAGED = 1


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a capture, or - for standard input")


def run(arguments: Namespace) -> int:
    try:
        finding, exit_code = _describe_whole(arguments.file), 0
    except DamageError as damage:
        finding, exit_code = str(damage), DAMAGED
    emit(f"{printable(finding)}\n")
    return exit_code


def _describe_whole(path: str) -> str:
    count = duration_ns = 0
    with open_reader(path) as reader:
        for interval in reader.capture.intervals:
            count += 1
            duration_ns += interval.duration_ns
    name, content = display_name(path), f"{plural(count, 'interval')} ({duration(duration_ns)})"
    if reader.sha256 is None:
        raise DamageError(f"{name} is cut short after {content}, which `mitrace report` can read.")
    if reader.capture.ending.reason is None:
        content += " from a capture that was cut short"
    return f"{name} is whole and unaltered: {content}, SHA-256 {reader.sha256}"
