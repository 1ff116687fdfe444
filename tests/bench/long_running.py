"""What mitrace's own process uses once `export` and `watch` have settled on a busy server."""

import shutil
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

from mitrace.host.files import read_fields

from tests.bench.targets import target
from tests.servers.stage import Stage
from tests.support.cli import Trace
from tests.support.metrics import Export
from tests.support.workload import Workload

SETTLE_S, SCRAPE_EVERY_S, SCRAPES = 10, 15, 2


@contextmanager
def redis(stage):
    """Flat out, with 50 clients."""
    pid = stage.redis()
    sets = "redis-benchmark -t set -r 100000 -d 200 -q -l"
    with stage.running("sh", "-c", f"echo ready; exec {sets} >/dev/null"):
        yield pid


@contextmanager
def php_fpm(stage):
    """Four workers behind nginx, each of whose requests asks MariaDB."""
    stage.mariadb()
    pid = stage.php_fpm()
    with stage.load("http://127.0.0.1/?query=0.002", pause_s=0.005):
        yield pid


def cpu_s(pid):
    """Of all its threads, also those that have ended."""
    return time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid(3) makes it


def used(trace, scrape, seconds=SCRAPES * SCRAPE_EVERY_S, settle_s=SETTLE_S):
    """Its share of a core, and its peak megabytes."""
    time.sleep(settle_s)
    start_s, start_cpu_s = time.monotonic(), cpu_s(trace.process.pid)
    for _ in range(SCRAPES):
        time.sleep(seconds / SCRAPES)
        scrape()
    share = (cpu_s(trace.process.pid) - start_cpu_s) / (time.monotonic() - start_s)
    peak = read_fields(Path(f"/proc/{trace.process.pid}/status"))["VmHWM"]
    return share, int(peak.split()[0]) / 1024


@contextmanager
def watching(pid):
    """It judges only while it is armed, so it must not be cooling down from an alarm."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--output-dir", folder, "--on", "critical", "--cooldown", "0"]
        with Trace("watch", "-p", pid, *options, format=None) as watch:
            yield watch


def own_cost():
    print("\nmitrace's own process, with all probes and the default budget")
    for server in (redis, php_fpm):
        with Stage() as stage, server(stage) as pid:
            with Export("-p", pid) as export:
                runs = {"export": used(export, export.text)}
            with watching(pid) as watch:
                runs["watch"] = used(watch, lambda: None)
        for command, (share, peak_mb) in runs.items():
            target(f"percent of a core, {command} on {server.__name__}", 100 * share, 2)
            target(f"peak megabytes, {command} on {server.__name__}", peak_mb, 80)


# It has as many sockets as it may, in each of as many processes as it takes.
SOCKETS = """
import os, resource, signal, socket, sys
room = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (room, room))
left, done = int(sys.argv[1]), os.pipe()
while (count := min(left, room - 20)) and (left := left - count) and not os.fork():
    pass
kept = [socket.socket().detach() for _ in range(count)]
os.close(done[1])
if not left:
    os.read(done[0], 1)
    print("ready", flush=True)
signal.pause()
"""


ONLY_WAKING = """
import time
print("ready", flush=True)
while True:
    time.sleep(0.25)
"""


def python(program, *arguments):
    return Workload(Path(sys.executable), "-c", program, *arguments)


def watch_costs(target_process):
    with watching(target_process.pid) as watch:
        return used(watch, lambda: None, seconds=12, settle_s=13)


def idle_watch():
    print("\nThe CPU time of `watch`, by what else the host holds and what its target does")
    with Workload("busy", 0) as sleeper:
        with python(ONLY_WAKING) as idler:
            share, _ = used(idler, lambda: None, seconds=6, settle_s=0)
        print(f"  a Python that wakes as often, and does nothing: {share:.2%} of a core")
        for name, others, limit in (
            ("on a quiet host", nullcontext(), 0.005),
            ("beside 200,000 sockets", python(SOCKETS, 200_000), 0.01),
            ("beside 10,000 threads", Workload("waits", "crowd", 10_000), 0.01),
        ):
            with others:
                share, _ = watch_costs(sleeper)
            target(f"percent of a core, on a sleeper {name}", 100 * share, 100 * limit)
    with Workload("forks", "spawn", 1, 1_000_000, 9) as starter:
        starter.start()
        share, peak_mb = watch_costs(starter)
    target("percent of a core, on 100 programs a second", 100 * share, 4)
    target("peak megabytes, on 100 programs a second", peak_mb, 80)


COMPILING_MINUTES = 21
# Each function has a name of its own, and runs for long enough to be compiled and sampled.
COMPILING = """
let made = 0;
setInterval(() => {
  const name = `step${made++}`;
  const step = new Function(`return function ${name}(end) {
    let sum = 0;
    while (performance.now() < end) for (let i = 0; i < 1000; i++) sum += i * ${made};
    return sum;
  }`)();
  step(performance.now() + 2);
}, 10);
console.log("ready");
"""


def compiling_node():
    print(
        f"\nThe memory of `watch` over {COMPILING_MINUTES} minutes, on a Node that keeps compiling"
    )
    with (
        Workload(Path(shutil.which("node")), "-e", COMPILING) as node,
        watching(node.pid) as watch,
    ):
        sixth_s = 60 * COMPILING_MINUTES / 6
        peaks_mb = [used(watch, lambda: None, sixth_s, settle_s=0)[1] for _ in range(6)]
    print(f"  peak megabytes after each sixth: {', '.join(f'{it:.1f}' for it in peaks_mb)}")
    target("megabytes gained in the last third", peaks_mb[-1] - peaks_mb[-3], 1)
