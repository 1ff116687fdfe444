"""How often `compare` cries wolf on real runs, and whether it finds twice the work.

Run it as root: .venv/bin/python -m tests.bench.compare_live
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.cli import mitrace
from tests.support.workload import Workload, workload_path

COMPARISONS = 20
MAX_FALSE_ALARMS = 3
RUNS = 5


def record_command(folder, work, runs):
    command = (workload_path("fault_kinds"), "anon", 32, 4 * work)
    options = ("--repeat", runs, "--output-dir", folder)
    mitrace("faults", *options, "--", *command, stdin=subprocess.DEVNULL)


def record_server(folder, work, runs):
    with Workload("paced_faults", 20_000 * work) as server:
        server.start()
        for _ in range(runs):
            mitrace("faults", "-p", server.pid, "-d", 1, "-i", "100ms", "--output-dir", folder)


def result(record, work, runs):
    """One side after the other, so that the machine has every chance to drift."""
    with tempfile.TemporaryDirectory() as root:
        before, after = Path(root, "before"), Path(root, "after")
        record(before, 1, runs)
        record(after, work, runs)
        return json.loads(mitrace("compare", before, after, "--json").stdout)["result"]


def checks():
    for name, record, runs in (("a command", record_command, RUNS), ("a server", record_server, 1)):
        results = Counter(result(record, 1, runs) for _ in range(COMPARISONS))
        alarms = results["regressed"] + results["improved"]
        yield (
            f"{name} against itself, {runs} a side: {alarms} of {COMPARISONS} called different",
            f"at most {MAX_FALSE_ALARMS}",
            alarms <= MAX_FALSE_ALARMS,
        )
        for runs in (1, RUNS):
            found = result(record, 2, runs)
            yield (
                f"{name} with twice the work, {runs} a side: {found}",
                "regressed",
                found == "regressed",
            )


def main():
    missed = False
    for found, target, met in checks():
        print(f"{found:68} {target:12} {'met' if met else 'MISSED'}", flush=True)
        missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
