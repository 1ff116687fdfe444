"""`mitrace watch`: wait for an incident, and save the time before and after it."""

from __future__ import annotations

import os
import re
import signal
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue

from mitrace.analysis.alarm import WINDOW_NS
from mitrace.analysis.garbage import TO_SPARE_MEMORY, collecting_rarely
from mitrace.cli import flags, values
from mitrace.cli.streams import say
from mitrace.cli.trace import COMMAND_FAILED, announce
from mitrace.errors import FileError
from mitrace.host.target import Target
from mitrace.model.capture import Capture, Header, Interval
from mitrace.model.report import LEVELS
from mitrace.render.names import printable
from mitrace.trace.session import Session
from mitrace.units import plural
from mitrace.watch.archive import Archive
from mitrace.watch.ownership import marked
from mitrace.watch.recorder import Recorder, Timing
from mitrace.watch.saver import Saver

MIN_DISK_BYTES = 64 << 10


def configure(parser: ArgumentParser) -> None:
    flags.add_target(parser)
    flags.add_tracing(parser, "until stopped")
    group = parser.add_argument_group("recording; SIGUSR1 saves a capture at any time")
    group.add_argument(
        "--output-dir", type=folder, required=True, metavar="DIR", help="where captures are saved"
    )
    group.add_argument(
        "--on",
        type=str.lower,
        choices=LEVELS[1:],
        default="warning",
        metavar="LEVEL",
        help="save when a verdict is at least info, warning or critical (default: %(default)s)",
    )
    for flag, default, meaning in (
        ("--before", "5m", "how much to save of the time before an incident"),
        ("--after", "30s", "how much to save of the time after"),
        ("--cooldown", "5m", "for how long after a capture the same verdict is ignored"),
    ):
        group.add_argument(
            flag,
            type=values.duration_ns,
            default=default,
            metavar="TIME",
            help=f"{meaning} (default: %(default)s)",
        )
    group.add_argument(
        "--max-disk",
        type=size_bytes,
        default="500M",
        metavar="SIZE",
        help="past this, the target's oldest captures are deleted (default: %(default)s)",
    )


def run(arguments: Namespace) -> int:
    target, options = flags.target(arguments), flags.options(arguments, None)
    # The seconds that were judged are the incident, so "before" ends where they begin.
    timing = Timing(arguments.before + WINDOW_NS, arguments.after, arguments.cooldown)
    requests: SimpleQueue[None] = SimpleQueue()
    signal.signal(signal.SIGUSR1, lambda *_: requests.put(None))
    archive = Archive(arguments.output_dir, target.name, arguments.max_disk, _log)
    # The saver's last try may hang, so it comes after the probes are detached.
    with closing(Saver(archive, _log)) as saver, Session(target, options) as session:
        announce(session)
        capture = session.capture
        for note in capture.header.notes:
            say(note)
        header = marked(capture.header, _identity(arguments, target))
        _record(capture, Recorder(header, arguments.on, timing, saver), requests)
    if saver.lost:
        raise FileError(f"{plural(saver.lost, 'capture')} could not be saved in full.")
    return COMMAND_FAILED if capture.ending.command_failed else 0


@collecting_rarely(TO_SPARE_MEMORY)
def _record(capture: Capture, recorder: Recorder, requests: SimpleQueue[None]) -> None:
    def asked() -> bool:
        return bool([requests.get() for _ in range(requests.qsize())])

    stopped: set[str] = set()
    try:
        for interval in capture.intervals:
            _tell_of_stopped_probes(capture.header, interval, stopped)
            recorder.add(interval, asked())
    finally:
        recorder.close(capture.ending, asked())


def _tell_of_stopped_probes(header: Header, interval: Interval, told: set[str]) -> None:
    for probe in header.probes:
        if interval.dropped[f"{probe}_probe"] and probe not in told:
            told.add(probe)
            say(f"mitrace: the {probe} probe has stopped. Start mitrace again to get it back.")


def _identity(arguments: Namespace, target: Target) -> str | None:
    """What tells the target from others of its name, where the name does not."""
    if target.broad:
        return None
    if arguments.port:
        return f"port {arguments.port}"
    if target.command:  # Its arguments would, but they can hold secrets.
        return os.urandom(16).hex()
    if all(map(values.is_pid_file, arguments.pid)):
        return repr(sorted(map(os.path.abspath, arguments.pid)))
    return repr(sorted((root.pid, root.birth) for root in target.roots))


def _log(line: str) -> None:
    say(printable(line))


def folder(text: str) -> Path:
    if not text:
        raise ArgumentTypeError("it needs a folder's name")
    return Path(text)


def size_bytes(text: str) -> int:
    size = re.fullmatch(rf"{values.NUMBER}\s*([KMGT]?)I?B?", text.strip().upper())
    if not size:
        raise ArgumentTypeError(f"{text!r} is not a size, such as 500M or 2G")
    amount = round(float(size[1]) * (1 << 10 * " KMGT".index(size[2] or " ")))
    if amount < MIN_DISK_BYTES:
        raise ArgumentTypeError(f"{text!r} is too small: the least is 64K")
    return amount
