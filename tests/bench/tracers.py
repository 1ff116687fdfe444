"""mitrace and its peers, each doing the nearest job on one process."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.cli import MITRACE

PATIENCE_S = 15
PERF_DATA = f"{tempfile.gettempdir()}/mitrace-bench-{os.getpid()}.perf"
# The peers need tracefs, which they get in a mount namespace of their own.
WITH_TRACEFS = [
    "unshare",
    "-m",
    "sh",
    "-c",
    'mount -t tracefs none /sys/kernel/tracing; exec "$@"',
    "sh",
]
# bpftrace prints nothing from its programs until all are attached.
SAY_READY = 'interval:ms:5 /!@ready/ { @ready = 1; printf("Tracing \\n"); }'
FAULT_LATENCY = """
software:page-faults:1 /pid == PID/ { @start[tid] = nsecs; }
software:minor-faults:1, software:major-faults:1 /pid == PID && @start[tid]/ {
    $ns = nsecs - @start[tid]; @ns = hist($ns); @stacks[ustack] = sum($ns); delete(@start[tid]);
}"""
FAULT_COUNT = "software:page-faults:1 /pid == PID/ { @ = count(); }"

# What offcputime does, which itself needs kprobes.
OFF_CPU_TIME = """
tracepoint:sched:sched_switch {
    if (pid == PID) { @start[tid] = nsecs; @kernel[tid] = kstack; @user[tid] = ustack; }
    $next = args->next_pid; $start = @start[$next];
    if ($start) { @ns[@kernel[$next], @user[$next]] = sum(nsecs - $start); delete(@start[$next]); }
}"""


def mitrace(command, budget, program=(MITRACE,)):
    return lambda pid: [*program, command, "-p", pid, "-d", "0", "--budget", budget, "--json"]


def bpftrace(program):
    return lambda pid: ["bpftrace", "-B", "none", "-e", program.replace("PID", pid) + SAY_READY]


def empty(events):
    return lambda pid: [sys.executable, Path(__file__).with_name("empty.py"), pid, *events.split()]


def syscount(pid):
    return [*WITH_TRACEFS, "stdbuf", "-oL", "syscount", "-L", "-p", pid]


def perf_profile(rate_hz):
    record = [
        "perf",
        "record",
        "-q",
        "-e",
        "cpu-clock",
        "-F",
        str(rate_hz),
        "--call-graph",
        "dwarf",
    ]
    ready = ["sh", "-c", "echo 'Tracing '; exec sleep 1d"]
    return lambda pid: [*WITH_TRACEFS, *record, "-o", PERF_DATA, "-p", pid, "--", *ready]


def with_tracefs(tracer):
    return lambda pid: [*WITH_TRACEFS, *tracer(pid)]


@dataclass
class Run:
    pid: int = 0
    attach_s: float = 0
    peak_mb: float = 0  # resident, in user space
    maps_mb: float = 0  # BPF maps, in the kernel
    cpu_s: float = 0  # the tracer's own, from when it had attached until it ended
    output: str = ""


@contextmanager
def attached(tracer, pid, settling_s=0.3):
    """Traces `pid` inside the `with` block. A tracer of None does nothing."""
    run = Run()
    if tracer is None:
        yield run
        return
    start = time.monotonic()
    process = subprocess.Popen(
        list(map(str, tracer(str(pid)))),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    run.pid = process.pid
    try:
        while not (line := process.stdout.readline()).startswith("Tracing "):
            assert line, f"{process.args} did not start: {run.output}"
            run.output += line
        run.attach_s = time.monotonic() - start
        time.sleep(settling_s)  # for what it does just after attaching
        run.cpu_s = -cpu_s(process.pid)
        yield run
        run.maps_mb = maps_mb(process.pid)
    finally:
        process.send_signal(signal.SIGINT)
        # bpftrace 0.17 now and then misses the signal.
        deadline = threading.Timer(PATIENCE_S, os.kill, (process.pid, signal.SIGKILL))
        deadline.start()
        run.output = process.stdout.read()
        deadline.cancel()
        used = os.wait4(process.pid, 0)[2]
        run.peak_mb = used.ru_maxrss / 1024
        run.cpu_s += used.ru_utime + used.ru_stime
        process.returncode = 0


def cpu_s(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(it.read_text().split()[0]) for it in threads) / 1e9


def maps_mb(pid):
    maps = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        lines = path.read_text().splitlines() if path.exists() else []
        fields = dict(line.split(":", 1) for line in lines if ":" in line)
        if "map_id" in fields:
            maps[fields["map_id"]] = int(fields["memlock"])
    return sum(maps.values()) / 2**20
