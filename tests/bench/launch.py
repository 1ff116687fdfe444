"""The time from launch until `Tracing`."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from mitrace.remote.bundle import single_file

from scripts.release.single_file import pack
from tests.bench import tracers
from tests.bench.rounds import in_turns, judge, ratios, spread
from tests.bench.tracers import attached, bpftrace, mitrace
from tests.support.workload import Workload

LIMITS = {"faults": 1.5, "triage": 2.5}
PACKED = "{}, from the single file"


def single_file_of_checkout(folder):
    """Packed as a release is, but with the extension that is built already."""
    tree, packed = folder / "tree", folder / "mitrace.pyz"
    packed.write_bytes(single_file())
    shutil.unpack_archive(packed, tree, "zip")
    pack(tree, [Path(sys.executable)], packed)
    return packed


def python_alone_ms():
    start = time.monotonic()
    subprocess.run(
        [sys.executable, "-c", "import argparse, dataclasses, json, logging"], check=True
    )
    return (time.monotonic() - start) * 1000


def attach():
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, Workload("busy", 0) as idle:
        packed = [os.path.realpath(sys.executable), single_file_of_checkout(Path(folder))]
        contenders = {
            "faults": mitrace("faults", "off"),
            PACKED.format("faults"): mitrace("faults", "off", packed),
            PACKED.format("triage"): mitrace("triage", "2%", packed),
            "triage": mitrace("triage", "2%"),
            "bpftrace": bpftrace(tracers.FAULT_COUNT),
        }
        for name, tracer in in_turns(contenders, 11):
            time.sleep(0.2)  # an attach is slower just after a detach
            with attached(tracer, idle.pid, settling_s=0.05) as run:
                times[name].append(run.attach_s * 1000)
            if name == "bpftrace":
                times["Python and four of its modules"].append(python_alone_ms())
    print("\nMilliseconds from launch to attached")
    for name in sorted(times):
        print(f"  {name:32} {spread(times[name])}")
    for command, limit in LIMITS.items():
        for name in (command, PACKED.format(command)):
            over = ratios(times[name], times["bpftrace"])
            judge(f"launch of {name}, over bpftrace", over, limit)
