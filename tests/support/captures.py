"""Capture files for tests: made-up ones, taken apart and put together again."""

import gzip
import hashlib
import json
import subprocess
import zlib
from contextlib import contextmanager
from pathlib import Path

from mitrace.analysis.analyse import analyse
from mitrace.model.capture import Capture, Ending
from mitrace.store.reader import open_capture
from mitrace.store.writer import save_capture
from mitrace.units import MS

from tests.support import made_up


def rising(seconds=4):
    """In second N, `app` (100) takes 1,000 × (N + 1) faults, and `cron` (200) takes 7."""
    intervals = [
        made_up.interval(
            second,
            {
                100: made_up.process(faults=made_up.faults(1000 * (second + 1), anon=300 * MS)),
                200: made_up.process("cron", faults=made_up.faults(7, ("tick",), file=MS)),
            },
        )
        for second in range(seconds)
    ]
    return Capture(made_up.header(), intervals, Ending("duration"))


def saved(capture, path):
    save_capture(capture, path)
    return path


def loaded(path):
    with open_capture(path) as capture:
        return Capture(capture.header, list(capture.intervals), capture.ending)


def report_of(path):
    with open_capture(path) as capture:
        return analyse(capture).to_json()


def records(path):
    """Every line but the seal."""
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()[:-1]]


def sealed(lines):
    """The unpacked capture of these records, as docs/formats.md says to make it."""
    content = "".join(json.dumps(line) + "\n" for line in lines).encode()
    return content + b'{"sha256":"%b"}\n' % hashlib.sha256(content).hexdigest().encode()


def whole_members(path):
    """How many writes have reached a capture that may still be growing."""
    count, rest = 0, path.read_bytes() if path.exists() else b""
    while rest:
        member = zlib.decompressobj(31)
        member.decompress(rest)
        count, rest = count + member.eof, member.unused_data
    return count


@contextmanager
def small_disk(folder, size):
    """A file system of that size. It is mounted in a namespace of its own, so it cannot leak."""
    script = 'mount -t tmpfs -o size="$1" tmpfs "$2" && echo mounted && read -r _'
    (folder / "disk").mkdir()
    argv = ["unshare", "--mount", "sh", "-c", script, "sh", size, folder / "disk"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield Path(f"/proc/{holder.pid}/root{folder}/disk")
