"""What it costs to report on, and to watch, a target that keeps starting short programs.

The captures are a few real seconds of a shell under `triage`, over and over, in which the
short programs get fresh PIDs each time round.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from mitrace.model.capture import Capture, Interval, Process, ProcessKey
from mitrace.model.tally import Tally
from mitrace.units import SECOND

from tests.bench.targets import target
from tests.support.captures import loaded, saved
from tests.support.cli import MITRACE, Trace
from tests.support.workload import Workload

RECORDED_S, LONG_S = 6, 33 * 60
PIDS_A_LAP = 1 << 22  # the most that a kernel has
TEN_A_SECOND = "echo ready; while :; do /bin/true; sleep 0.2; done"
ONLY_PARSING = "import gzip, json, sys\nfor line in gzip.open(sys.argv[1]): json.loads(line)"
# A child's peak memory starts at its parent's, so a small parent must stand between.
MEASURING = """import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(bool(status))"""


class Cost(NamedTuple):
    cpu_s: float
    peak_mb: float


def record(path: Path) -> Capture:
    with (
        Workload(Path("/bin/sh"), "-c", TEN_A_SECOND) as shell,
        Trace("triage", "-p", shell.pid, "-o", path),
    ):
        time.sleep(RECORDED_S + 1.5)
    capture = loaded(path)
    # A tracer that was kept waiting has the programs of many seconds in one interval.
    seconds = [it for it in capture.intervals[1:] if abs(it.duration_ns - SECOND) < SECOND / 4]
    assert len(seconds) >= RECORDED_S // 2, "the machine is too busy to record on"
    return replace(capture, intervals=seconds[:RECORDED_S])


def stretched(capture: Capture, seconds: int) -> Capture:
    recorded = list(capture.intervals)
    lasting = {key.pid for key in recorded[0].processes.keys() & recorded[-1].processes.keys()}

    def laps() -> Iterator[dict[ProcessKey, Process]]:
        for lap in count():
            for interval in recorded:
                yield dict(reborn(*it, lap, lasting) for it in interval.processes.items())

    def intervals() -> Iterator[Interval]:
        for second, processes in enumerate(islice(laps(), seconds)):
            start_ns = capture.header.started_ns + second * SECOND
            original = recorded[second % len(recorded)]
            yield replace(original, start_ns=start_ns, duration_ns=SECOND, processes=processes)

    return replace(capture, intervals=intervals())


def reborn(
    key: ProcessKey, process: Process, lap: int, lasting: set[int]
) -> tuple[ProcessKey, Process]:
    """The same process in a later lap. The rows of threads are named by their IDs."""

    def fresh(pid: int) -> int:
        return pid if pid in lasting else pid + lap * PIDS_A_LAP

    def renumbered(tally: Tally) -> Tally:
        tables = tally.tables.copy()
        for name in tables.keys() & {"by_thread", "threads"}:
            rows = tables[name].items()
            tables[name] = defaultdict(
                Tally, {str(fresh(int(tid))) if tid.isdecimal() else tid: it for tid, it in rows}
            )
        return replace(tally, tables=tables)

    if key.pid and key.pid not in lasting:
        key = ProcessKey(fresh(key.pid), key.start_ns + lap * RECORDED_S * SECOND)
    tallies = {name: renumbered(tally) for name, tally in process.tallies.items()}
    return key, Process(process.comm, defaultdict(Tally, tallies))


def cost(*argv: str | os.PathLike[str]) -> Cost:
    printed = subprocess.check_output([sys.executable, "-S", "-c", MEASURING, *argv])
    return Cost(*map(float, printed.split()))


def long_reports() -> None:
    print("\nReporting on a shell that starts ten programs a second, with all probes")
    with tempfile.TemporaryDirectory() as folder:
        capture = record(Path(folder, "real"))
        whole, tenfold = (
            saved(stretched(capture, seconds), Path(folder, str(seconds)))
            for seconds in (LONG_S, 10 * LONG_S)
        )
        long, longer = cost(MITRACE, "report", whole), cost(MITRACE, "report", tenfold)
        floor = cost(sys.executable, "-c", ONLY_PARSING, whole)
    print(f"  only unpacking and parsing 33 minutes: {floor.cpu_s:.2f} s of CPU time")
    print(f"  reporting on them: {long.cpu_s / floor.cpu_s:.1f} times that, {long.peak_mb:.0f} MB")
    print(f"  on ten times as much: {longer.cpu_s:.0f} s, {longer.peak_mb:.0f} MB")
    target("CPU seconds to report 33 minutes", long.cpu_s, 5)
    target("the time for ten times as much, over that", longer.cpu_s / long.cpu_s, 10)
    target("the same for peak memory", longer.peak_mb / long.peak_mb, 1.25)
