"""What each capture shows, and how it is staged. All of this runs in a guest.

A scene is a function that traces something into `file`. Its name is the capture's.
"""

import gzip
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, NamedTuple

from mitrace.store.encode import VERSION

from tests.live.test_budget import REFUSING_TO_RESUME
from tests.servers import pantheon, stores
from tests.servers.stage import Stage
from tests.support import disks, incidents
from tests.support.cgroup import Cgroup
from tests.support.cli import Trace, mitrace
from tests.support.network import (
    FAR,
    MB,
    NEAR,
    PORT,
    Network,
    burst_loss,
    lossy_sender,
    trace_sender,
)
from tests.support.refusal import refusing
from tests.support.scripts import environment
from tests.support.waiting import wait_until
from tests.support.workload import Workload, workload_path

# The machines, as arguments of `Guest`. Scenes on the same one share a boot.
SMALL = incidents.machine.kwargs
STEADY = {"instruction_clock": True}
# KPTI's cost is in TLB misses, which a clock that counts instructions cannot see.
KPTI = {"cpu": "Nehalem"}
NO_KPTI = {"cpu": "Nehalem", "append": "nopti"}

CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
EVERY_EVENT = ("--budget", "off")
BPFTRACE = ("--backend", "bpftrace")


class Scene(NamedTuple):
    stage: Callable[[Path], None]
    machine: dict
    runs: int


SCENES = {}


def scene(machine=STEADY, runs=1):
    """More runs than one make a folder of captures, from which `compare` learns the noise."""

    def add(stage):
        SCENES[stage.__name__] = Scene(stage, machine, runs)
        return stage

    return add


def trace(file, command, recipe, options=EVERY_EVENT, **popen):
    """Attaches to the victim of a recipe, or to a `Workload`, for one run."""
    with recipe as victim, Trace(command, "-p", victim.pid, *options, "-o", file, **popen):
        victim.go()


def trace_command(file, command, workload, *arguments, options=EVERY_EVENT, **popen):
    argv = (command, *options, "-o", file, "--", workload_path(workload), *arguments)
    mitrace(*argv, stdin=subprocess.DEVNULL, **popen)


def sample(file):
    """For tests/samples: a capture in today's format and, beside it, the JSON of the live run."""
    options = ("-i", 0.5, "--with", "runqlat", "-o", file)
    with (
        lossy_sender() as (sender, _),
        incidents.compaction() as cache,
        Trace("triage", "-p", cache.pid, sender.pid, *options) as running,
    ):
        sender.start()
        cache.go()
        sender.result()
    file.with_suffix(".json.gz").write_bytes(gzip.compress(running.stdout.encode(), mtime=0))


SAMPLE = f"v{VERSION}"
SCENES[SAMPLE] = Scene(sample, SMALL, runs=1)


# Healthy processes.


@scene()
def busy(file):
    trace(file, "triage", Workload("busy", 500))


@scene()
def idle(file):
    with Workload("busy", 0) as it, Trace("triage", "-p", it.pid, "-d", 1, "-o", file) as running:
        running.stop(how=None)


# Page faults.


@scene()
def fault_storm(file):
    trace(file, "triage", Workload("fault_kinds", "anon", 16, 2))


@scene(runs=3)
def steady_work(file):
    trace_command(file, "faults", "fault_kinds", "anon", 8, 1)


@scene(runs=3)
def twice_the_work(file):
    trace_command(file, "faults", "fault_kinds", "anon", 8, 2)


@scene()
def copy_on_write(file):
    trace(file, "faults", Workload("fault_kinds", "cow", 16, 2))


@scene()
def huge_page_faults(file):
    trace(file, "faults", Workload("fault_kinds", "huge", 32, 4))


@scene()
def cached_file(file):
    trace(file, "faults", Workload("fault_kinds", "file", 2, 1))


@scene()
def held_up_faults(file):
    trace(file, "faults", Workload("userfault", 1, 20, 20))


@scene()
def briefly_held_up_fault(file):
    trace(file, "faults", Workload("userfault", 1, 1, 10))


@scene()
def unfinished_faults(file):
    with (
        Workload("userfault", 3, 1, -1) as victim,
        Trace("faults", "-p", victim.pid, "-d", 2, "-o", file) as running,
    ):
        victim.go()
        running.stop(how=None)


@scene(SMALL)
def cgroup_limit(file):
    trace(file, "faults", incidents.cgroup_limit())


@scene(SMALL)
def room_to_grow(file):
    trace(file, "faults", Workload("slow_faults", "grow", 1, 0))


@scene(SMALL)
def direct_reclaim(file):
    trace(file, "triage", incidents.direct_reclaim())


@scene(SMALL)
def slow_disk(file):
    trace(file, "faults", incidents.slow_disk())


@scene(SMALL)
def fast_disk(file):
    trace(file, "faults", Workload("slow_faults", "file", 10, "/dev/scratch"))


@scene(SMALL)
def slow_swap(file):
    trace(file, "faults", incidents.slow_swap())


@scene(SMALL)
def address_space_lock(file):
    trace(file, "triage", incidents.address_space_lock())


@scene(SMALL)
def faulting_threads(file):
    trace(file, "faults", Workload("family", "new-threads", 2, 256))


@scene(SMALL)
def numa_balancing(file):
    trace(file, "faults", incidents.numa_balancing())


@scene(SMALL)
def numa_balancing_at_rest(file):
    with incidents.numa_balancing():
        trace(file, "faults", Workload("busy", 500))


@scene()
def growing_memory(file):
    with Cgroup("memory") as cgroup:
        cgroup.limit_memory(512 * MB)
        with Workload("growth", "leak", 2, prefix=cgroup.prefix) as victim:
            victim.start()
            mitrace("faults", "-p", victim.pid, "-o", file)


# Transparent huge pages.


@scene(SMALL)
def compaction(file):
    trace(file, "triage", incidents.compaction())


@scene(SMALL)
def compaction_by_faults(file):
    trace(file, "faults", incidents.compaction())


@scene(SMALL)
def compaction_by_thp(file):
    trace(file, "thp", incidents.compaction())


@scene(SMALL)
def compaction_cured(file):
    trace(file, "thp", incidents.compaction(enabled="never"))


@scene(SMALL)
def helpful_huge_pages(file):
    trace(file, "triage", incidents.helpful_huge_pages())


@scene(SMALL)
def khugepaged_in_the_way(file):
    trace(file, "triage", incidents.khugepaged())


@scene(SMALL)
def khugepaged_out_of_the_way(file):
    with incidents.eager_khugepaged():
        trace(file, "thp", Workload("huge_pages", "collapse", 16))


# Syscalls.


@scene()
def small_reads(file):
    trace(file, "triage", Workload("reads", 30_000, 1))


@scene()
def cpu_clock_reads(file):
    trace(file, "syscalls", Workload("clock_reads", 500, "cpu"))


@scene()
def large_reads(file):
    trace(file, "syscalls", Workload("reads", 300, 1 << 20))


@scene(KPTI, runs=5)
def kpti_on(file):
    trace_command(file, "syscalls", "reads", 20_000, 1)


@scene(NO_KPTI, runs=5)
def kpti_off(file):
    trace_command(file, "syscalls", "reads", 20_000, 1)


@scene()
def clock_acpi_pm(file):
    with incidents.settings({CLOCK_SOURCE: "acpi_pm"}):
        trace(file, "syscalls", Workload("clock_reads", 500))


@scene()
def clock_tsc(file):
    with incidents.settings({CLOCK_SOURCE: "tsc"}):
        trace(file, "syscalls", Workload("clock_reads", 500))


# TCP.


@scene()
def path_loss(file):
    with lossy_sender() as (sender, net):
        trace_sender(sender, net, "-o", file)


@scene()
def no_loss(file):
    with Network() as net, net.far.sink(), net.near.client(FAR, MB // 4) as sender:
        trace_sender(sender, net, "-o", file)


@scene()
def no_loss_without_sack(file):
    with Network() as net, net.far.sink(), net.near.client(FAR, MB // 4) as sender:
        net.near.sysctl(tcp_sack=0)
        trace_sender(sender, net, "-o", file)


@scene()
def local_drops(file):
    with Network() as net, net.far.sink(), net.near.client(FAR, MB) as sender:
        net.near.qdisc("tbf rate 4mbit burst 3k limit 2k")
        trace_sender(sender, net, "-o", file)


@scene(runs=4)
def bursts_with_sack(file):
    with burst_loss() as (sender, net):
        trace_sender(sender, net, "-o", file)


@scene(runs=4)
def bursts_without_sack(file):
    with burst_loss(near_sack=False) as (sender, net):
        trace_sender(sender, net, "-o", file)


@scene()
def peer_without_sack(file):
    with burst_loss(far_sack=False) as (sender, net):
        trace_sender(sender, net, "-o", file, command="triage")


@scene()
def deaf_server(file):
    with (
        Network() as net,
        net.near.server("deaf") as server,
        net.far.client(NEAR, 0, "knock", connections=10) as knocker,
        Trace("tcp", "-p", server.pid, "-o", file),
    ):
        knocker.go()
        wait_until(lambda: net.near.counter("TcpExtListenOverflows") >= 8)
        knocker.finish()


@scene()
def accepting_server(file):
    with (
        Network() as net,
        net.near.sink(PORT) as server,
        net.far.client(NEAR, 100, connections=10) as caller,
        Trace("tcp", "-p", server.pid, "-o", file),
    ):
        caller.go()


def _split_answers(file, sockets):
    with Workload("split_writes", "server", sockets, 0, 300, 60) as pair:
        server = pair.go()["server"]
        with Trace("triage", "-p", server, "-o", file):
            pair.go()


@scene()
def split_answers(file):
    _split_answers(file, "nagle")


@scene()
def split_answers_with_nodelay(file):
    _split_answers(file, "nodelay")


# What belongs to no one probe.


@scene(SMALL)
def cpu_starvation(file):
    trace(file, "triage", incidents.cpu_starvation())


@scene(SMALL)
def slow_disk_and_path_loss(file):
    with (
        incidents.slow_disk() as reader,
        lossy_sender() as (sender, _),
        Trace("triage", "-p", reader.pid, sender.pid, "-o", file),
    ):
        sender.start()
        reader.go()
        sender.result()


@scene()
def nobody_of_that_name(file):
    mitrace("faults", "--comm", "nobody", "-d", 0.2, "-o", file)


@scene()
def unseen_faults(file):
    trace(file, "faults", Workload("fault_kinds", "populate", 4))


@scene()
def tcp_probe_refused(file):
    argv = [sys.executable, "-c", refusing("tcp"), "triage", "-o", file, "--", shutil.which("true")]
    subprocess.run(argv, check=True, capture_output=True)


@scene()
def probe_stopped(file):
    argv = [sys.executable, "-c", REFUSING_TO_RESUME, "faults", "--budget", "1%", "-o", file, "--"]
    storm = [workload_path("storm"), "faults", "2500"]
    subprocess.run([*argv, *storm], stdin=subprocess.DEVNULL, check=True, capture_output=True)


# Waits and running time.


def shop():
    """The workload for waits, under a name that reads well in the manual."""
    return Path(shutil.copy(workload_path("waits"), "/tmp/shop"))


@scene()
def file_lock(file):
    trace(file, "triage", Workload(shop(), "flock", 10, 200), options=())


@scene()
def brief_file_lock(file):
    with Workload("waits", "flock", 2, 20) as victim, Trace("triage", "-p", victim.pid, "-o", file):
        victim.go()
        time.sleep(2)


@scene()
def full_pipe(file):
    trace(file, "waits", Workload("waits", "pipe", 10, 200))


@scene()
def slow_peer(file):
    trace(file, "waits", Workload("waits", "answer", 10, 200))


@scene()
def quick_peer(file):
    trace(file, "waits", Workload("waits", "answer", 50, 20))


@scene()
def deadlock(file):
    with Workload(shop(), "deadlock") as victim:
        mitrace("waits", "-p", victim.pid, "-d", 3, "-o", file)


@scene()
def idle_pool(file):
    with Workload("waits", "crowd", 20) as victim:
        mitrace("triage", "-p", victim.pid, "-d", 3, "-o", file)


@scene()
def hot_loop(file):
    with Workload("profile", "split", 10**6) as victim:
        victim.start()
        mitrace("cpu", "-p", victim.pid, "-d", 3, "-o", file)


@scene()
def cpu_quota(file):
    with Cgroup("cpu") as cgroup, Workload("busy", 10**6, prefix=cgroup.prefix) as victim:
        victim.start()
        with cgroup.cpu_quota(20_000):
            mitrace("cpu", "-p", victim.pid, "-d", 3, "-o", file)


@scene(SMALL)
def over_memory_high(file):
    trace(file, "triage", incidents.over_memory_high())


# Requests.


def _token_refreshes(file, ms):
    with Stage() as stage:
        stores.peer(stage)
        pid, url = stores.php(stage), f"http://127.0.0.1/search?n={{n}}&every=50&ms={ms}"
        stage.ask("http://127.0.0.1/search?n=0&every=1&ms=0", count=8)
        with (
            stage.load(url, 2, 0.02, 0, count=300, keep_alive=True) as load,
            Trace("requests", "-p", pid, "-o", file),
        ):
            load.send_all()


@scene()
def slow_token_refresh(file):
    _token_refreshes(file, 350)


@scene()
def quick_token_refresh(file):
    _token_refreshes(file, 3)


@scene()
def lock_held_during_a_call(file):
    with Stage() as stage:
        stores.peer(stage)
        pid = stores.flask(stage, workers=1, threads=8)
        stage.ask(f"{stores.APP}/reserve?ms=0", count=2)
        with stage.load(f"{stores.APP}/reserve-locked?ms=200", 5, warm_up_s=3, keep_alive=True):
            mitrace("triage", "-p", pid, "-o", file)


# Comparisons, and the public incidents that the manual shows.


@scene(SMALL)
def php_with_thp(file):
    pantheon.record(file, "always")


@scene(SMALL)
def php_without_thp(file):
    pantheon.record(file, "never")


def _nightly_jobs(file):
    """Four jobs, each with reads of another size."""
    jobs = {"orders": (2000, 1 << 18), "stock": (4000, 1 << 16), "mail": (8000, 1 << 14)}
    jobs["stats"] = 20_000, 64
    lines = [
        f"{shutil.copy(workload_path('reads'), f'/tmp/{name}')} {count} {size}"
        for name, (count, size) in jobs.items()
    ]
    script = Path("/tmp/nightly")
    script.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    script.chmod(0o755)
    mitrace("syscalls", *EVERY_EVENT, "-o", file, "--", script, stdin=subprocess.DEVNULL)


@scene(NO_KPTI, runs=3)
def jobs_without_kpti(file):
    _nightly_jobs(file)


@scene(KPTI, runs=3)
def jobs_with_kpti(file):
    _nightly_jobs(file)


# Other ways to trace.


@scene()
def faults_on_a_budget(file):
    trace(file, "faults", Workload("storm", "faults", 2500), options=("--budget", "1%"))


@scene()
def syscalls_on_a_budget(file):
    trace(file, "syscalls", Workload("syscall_mix", 1500, 0), options=())


def read_null_disk(file, device, prefix=()):
    with disks.running(*prefix, *disks.reading(device, 10**6)) as reader:
        mitrace("waits", "-p", reader.pid, "-d", 3, *EVERY_EVENT, "-o", file)


@scene({})
def crowded_disk(file):
    with disks.null_disk(20) as device, Cgroup("blkio") as cgroup, disks.writing(device, cgroup):
        read_null_disk(file, device)


@scene({})
def limit_on_a_disk(file):
    with disks.null_disk(1) as disk, Cgroup("blkio") as cgroup, cgroup.slow_disk(disk, "read", 10):
        read_null_disk(file, disk, cgroup.prefix)


@scene()
def forking_command(file):
    trace_command(file, "faults", "family", "forks", 3, 2048)


@scene()
def bpftrace_held_up_faults(file):
    trace(file, "faults", Workload("userfault", 2, 10, 20), BPFTRACE, env=environment("0.23"))


@scene()
def bpftrace_path_loss(file):
    with (
        lossy_sender() as (sender, _),
        Trace("tcp", "-p", sender.pid, *BPFTRACE, "-o", file, env=environment("0.23")),
    ):
        sender.go()
