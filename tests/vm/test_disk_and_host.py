"""A crowded disk, interrupts and a full conntrack table: each with its twin, its cure and undo."""

import json
import os
import signal
import time
from pathlib import Path

import pytest
from mitrace.units import MS

from tests.support import flood, incidents
from tests.support.cgroup import Cgroup
from tests.support.cli import Trace, commands, cure_and_undo, mitrace, paste, verdict, verdicts
from tests.support.disks import null_disk, read_ns, reading, running, writing
from tests.support.network import FAR, MB, PORT, Network
from tests.support.observe import check_advice
from tests.support.workload import ON_ONE_CPU, Workload

pytestmark = [pytest.mark.lab_full, pytest.mark.guest(scratch_disk=True)]

REQUEST_MS = 20


def traced(command, *argv):
    return json.loads(mitrace(command, "--json", "--budget", "off", "--", *argv).stdout)


def test_a_crowded_disk_is_divided_as_the_kernel_counts_and_its_neighbour_can_be_held_back():
    def stage():
        before_ns = read_ns(device)
        reports.append(traced("waits", *reading(device, 60)))
        counted_ns.append(read_ns(device) - before_ns)
        return reports[-1]

    reports, counted_ns = [], []
    with null_disk(REQUEST_MS) as device, Cgroup("blkio") as cgroup:
        alone = stage()
        with writing(device, cgroup) as neighbour:
            found = verdict(crowded := stage(), "waits.disk")
            cure, undo = cure_and_undo(found)
            cure()
            cured = stage()
            undo()
            again = stage()

    disks = [it["total"]["waits"]["disks"][0] for it in (alone, crowded, cured, again)]
    print([(it, ns) for it, ns in zip(disks, counted_ns)])
    for disk, ns in zip(disks, counted_ns):
        assert disk["queued_ns"] + disk["in_service_ns"] == pytest.approx(ns, rel=0.1)
        assert disk["in_service_ns"] == pytest.approx(60 * REQUEST_MS * MS, rel=0.1)
    assert "of that disk's time" not in verdict(alone, "waits.disk")["summary"]
    assert f"dd ({neighbour.pid}) has" in found["summary"]
    assert disks[2]["queued_ns"] < min(disks[1]["queued_ns"], disks[3]["queued_ns"]) / 2


def test_the_limit_of_a_cgroup():
    with null_disk(1) as device, Cgroup("blkio") as cgroup, cgroup.slow_disk(device, "read", 10):
        argv = [*cgroup.prefix, *reading(device, 40)]
        check_advice("disk.throttled", lambda: traced("waits", *argv))


def test_a_devices_interrupts_are_named_as_the_kernel_names_them():
    with running(*reading("/dev/scratch", 1 << 18)) as reader:
        report = json.loads(mitrace("cpu", "--json", "-d", 4, "-p", reader.pid).stdout)
    named = [it["name"] for it in report["total"]["cpu"]["interrupts"] if "IRQ" in it["name"]]
    lines = [line.split() for line in Path("/proc/interrupts").read_text().splitlines()]
    assert any("virtio" in it for it in named)
    assert set(named) <= {f"IRQ {line[0].rstrip(':')} ({line[-1]})" for line in lines}


def test_a_flood_of_packets():
    def stage():
        return json.loads(mitrace("cpu", "--json", "-d", 4, "-p", victim.pid).stdout)

    def flooding(pause_us):
        return running("nsenter", "-t", host.pid, "-n", *flood.flood(pause_us))

    wiring = flood.wiring(rules=1000)
    wiring[-1] += "echo ready; read line"
    with (
        Workload(Path("unshare"), "--net", "--mount", *wiring) as host,
        Workload("busy", 280_000, prefix=ON_ONE_CPU) as victim,
    ):
        victim.start()
        with flooding(pause_us=100_000):
            assert "cpu.interrupts" not in verdicts(stage())
        with flooding(pause_us=0):
            check_advice("cpu.interrupts", stage)


def test_a_full_conntrack_table():
    def stage():
        """Each connection stays in the table after it is closed."""
        with net.near.client(FAR, 1000, connections=5) as sender:
            with Trace("tcp", "-p", sender.pid) as trace:
                sender.start()
                time.sleep(3)
            return trace.report

    paste("modprobe nf_conntrack")
    with Network() as net, net.far.sink():
        net.near.firewall("ct state invalid counter")
        assert "tcp.loss" not in verdicts(stage())
        with (
            net.near.client(FAR, 1000, "hold", connections=20) as crowd,
            incidents.settings({"/proc/sys/net/netfilter/nf_conntrack_max": 10_000}),
        ):
            crowd.go()
            paste("sysctl net.netfilter.nf_conntrack_max=20")
            found = verdict(stage(), "tcp.loss")
            assert "conntrack table of 20 entries is full" in found["summary"]
            check_advice("tcp.loss", stage)


def test_a_closed_window_leads_to_the_peer_and_on_to_its_cure():
    def stage():
        with net.near.client("127.0.0.1", 16 * MB) as sender:
            with Trace("waits", "-p", sender.pid) as trace:
                sender.start()
                time.sleep(5)
            return trace.report

    with Network() as net, net.near.sink() as sink:
        os.kill(sink.pid, signal.SIGSTOP)
        found = verdict(stage(), "waits.dependency")
        assert f"127.0.0.1:{PORT}" in found["summary"]
        assert "window is closed" in found["summary"]
        at_the_peer = json.loads(paste(f"{commands(found)[0]} --json -d 3"))
        cure, undo = cure_and_undo(verdict(at_the_peer, "waits.stuck"))
        cure()
        assert "waits.dependency" not in verdicts(stage(), "warning")
        undo()
        assert "window is closed" in verdict(stage(), "waits.dependency")["summary"]


def test_raising_the_limit_gives_growth_more_time():
    def seconds_to_limit(seconds):
        report = json.loads(mitrace("faults", "--json", "-d", seconds, "-p", leak.pid).stdout)
        return report, report["total"]["memory"]["seconds_to_limit"]

    with Cgroup("memory") as cgroup:
        cgroup.limit_memory(300 * MB)
        with Workload("growth", "leak", 2, prefix=cgroup.prefix) as leak:
            leak.start()
            report, before_s = seconds_to_limit(12)
            cure, undo = cure_and_undo(verdict(report, "memory.growth"))
            cure()
            assert seconds_to_limit(12)[1] > 1.5 * before_s
            undo()
            assert seconds_to_limit(12)[1] < before_s
