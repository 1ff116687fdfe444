"""`export`, `watch` and `triage -o` side by side on a churn of processes, for a long time.

Scrapers stall throughout. In the middle third, the disk of `export` and `watch` is full. Memory is
flat if its peak in the last third is near that of the middle one; the first is for buffers to fill.
It mounts a small disk, so run it in a mount namespace of its own, as `make soak` does.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from mitrace.cli.values import duration_ns
from mitrace.host.files import read_fields
from mitrace.units import SECOND

from tests.support.cli import Trace, mitrace
from tests.support.metrics import Export, fill, gone_down, samples
from tests.support.workload import Workload

CHILDREN_A_SECOND = 30
SAMPLES_A_THIRD = 40
MAX_GROWTH = 0.05
STALLED_SCRAPERS = 50


class Soak:
    def __init__(self, stack, folder):
        self.disk, self.capture = folder / "disk", folder / "triage.mitrace"
        self.textfile = self.disk / "mitrace.prom"
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", self.disk], check=True)
        stack.callback(subprocess.run, ["umount", self.disk], check=True)

        churn = stack.enter_context(Workload("churn", CHILDREN_A_SECOND))
        self.export = Export("-p", churn.pid, "--textfile", self.textfile)
        self.traces = {
            "export": self.export,
            "watch": Trace("watch", "-p", churn.pid, "--output-dir", self.disk, format=None),
            "triage": Trace("triage", "-p", churn.pid, "-o", self.capture),
        }
        for trace in self.traces.values():
            stack.enter_context(trace)
        churn.start()

        self.scrapes = [self.export.after_an_interval()]
        self.memory_mb = {name: [] for name in self.traces}
        self.stalled = deque(maxlen=STALLED_SCRAPERS)

    def run_a_third(self, length_s):
        for peaks in self.memory_mb.values():
            peaks.append(0)
        for _ in range(SAMPLES_A_THIRD):
            time.sleep(length_s / SAMPLES_A_THIRD)
            self.stalled.append(self.export.stall())
            self.scrapes.append(self.export.scrape())
            for name, trace in self.traces.items():
                assert trace.process.poll() is None, f"{name} ended: {trace.process.stderr.read()}"
                resident_kb = int(
                    read_fields(f"/proc/{trace.process.pid}/status")["VmRSS"].split()[0]
                )
                self.memory_mb[name][-1] = max(self.memory_mb[name][-1], resident_kb / 1024)
        peaks = (f"{name} {it[-1]:.1f} MB" for name, it in self.memory_mb.items())
        print("peak memory in this third:", ", ".join(peaks), file=sys.stderr)

    def textfile_age_s(self):
        return time.time() - samples(self.textfile.read_text())["last_update_timestamp_seconds"]


def soak(folder, length_s):
    """Yields each check's name, its figure, and whether it was met."""
    third_s = length_s / 3
    with ExitStack() as stack:
        run = Soak(stack, folder)
        run.run_a_third(third_s)

        while fill(run.disk / "filler"):
            run.export.after_an_interval()
        run.traces["watch"].process.send_signal(signal.SIGUSR1)
        faults = run.export.scrape()["fault_duration_seconds_count"]
        run.run_a_third(third_s)
        faults = run.scrapes[-1]["fault_duration_seconds_count"] - faults
        full = run.textfile_age_s() > third_s / 2
        yield "tracing on a full disk", f"{faults:,.0f} faults", full and faults > 0

        (run.disk / "filler").unlink()
        run.run_a_third(third_s)
        age_s = run.textfile_age_s()
        yield "textfile written again", f"{age_s:.1f} s old", age_s < third_s / 2

    for name, (first, middle, last) in run.memory_mb.items():
        figure = f"{first:.1f}, {middle:.1f}, {last:.1f} MB"
        yield f"memory of {name}", figure, last <= middle * (1 + MAX_GROWTH)
    series = [len(scrape) for scrape in run.scrapes]
    yield "series", f"{min(series)} to {max(series)}", min(series) == max(series)
    fallen = {key for pair in zip(run.scrapes, run.scrapes[1:]) for key in gone_down(*pair)}
    yield "counters that went down", ", ".join(fallen) or f"0 in {len(series)} scrapes", not fallen
    mitrace("verify", run.capture)
    traced_s = run.traces["triage"].report["duration_ns"] / SECOND
    figure = f"{traced_s:.0f} s in {run.capture.stat().st_size / 2**20:.1f} MB"
    yield "triage's capture", figure, traced_s >= length_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("length", type=duration_ns, help="such as 20m")
    length_s = parser.parse_args().length / SECOND
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name, figure, met in soak(Path(folder), length_s):
            print(f"{name:26}{figure:32}{'met' if met else 'MISSED'}", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
