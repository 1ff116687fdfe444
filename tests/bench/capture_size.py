"""The size of long captures, and what reading them costs.

They are made of half a minute's real intervals of a busy Redis under `triage`, over and over.
"""

import os
import subprocess
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from mitrace.units import SECOND

from tests.bench.overhead import redis_server
from tests.bench.targets import target
from tests.support.browser import chromium, load, tab
from tests.support.captures import loaded, saved
from tests.support.cli import MITRACE, Trace, mitrace

RECORDED_S, HOUR_S = 30, 3600


def record(path):
    with redis_server() as redis, Trace("triage", "-p", redis.pid, "-o", path):
        end = time.monotonic() + RECORDED_S
        while time.monotonic() < end:
            redis.load()
    return loaded(path)


def stretched(capture, seconds):
    start_ns = capture.header.started_ns
    intervals = (
        replace(interval, start_ns=start_ns + second * SECOND, duration_ns=SECOND)
        for second, interval in zip(range(seconds), cycle(capture.intervals[:-1]))
    )
    return replace(capture, intervals=intervals)


def report(path):
    """Its seconds and peak megabytes."""
    start = time.monotonic()
    with subprocess.Popen([MITRACE, "report", path], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.monotonic() - start, usage.ru_maxrss / 1024


def opening_s(path):
    """From asking a browser for the capture's page until that is drawn."""
    page = path.with_suffix(".html")
    page.write_text(mitrace("report", path, "--format", "html").stdout, encoding="utf-8")
    with chromium() as browser, tab(browser) as shown:
        shown.set_default_timeout(0)  # a slow page is a missed target, not an error
        start = time.monotonic()
        load(shown, page.as_uri()).screenshot()
        return time.monotonic() - start


def long_captures():
    print("\nCaptures of a busy Redis under triage")
    with tempfile.TemporaryDirectory() as folder:
        capture = record(Path(folder, "real"))
        hour, ten = (saved(stretched(capture, n * HOUR_S), Path(folder, str(n))) for n in (1, 10))
        (hour_s, _), (ten_s, peak_mb) = report(hour), report(ten)
        real_mb = Path(folder, "real").stat().st_size / len(capture.intervals) * HOUR_S / 1e6
        target("megabytes of an hour", hour.stat().st_size / 1e6, 20)
        target("seconds to open an hour's page", opening_s(hour), 2)
    target("the same at the rate of the first half minute", real_mb, 20)
    target("seconds to report an hour", hour_s, 2)
    target("seconds to report ten hours", ten_s, 20)
    target("ten hours' time over an hour's", ten_s / hour_s, 10)
    target("peak megabytes for ten hours", peak_mb, 300)
