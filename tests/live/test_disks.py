"""The parts of a wait for a disk, against the kernel's own statistics."""

import json
from contextlib import contextmanager

import pytest

from tests.support.cgroup import Cgroup
from tests.support.cli import mitrace, verdict, verdicts
from tests.support.disks import read_ns, reading, slow_disk
from tests.support.observe import check_advice
from tests.support.schema import validate
from tests.support.workload import Workload

pytestmark = pytest.mark.host_only


@pytest.fixture
def image(tmp_path):
    with open(path := tmp_path / "image", "wb") as file:
        file.truncate(16 << 20)
    return path


@contextmanager
def limited_disk(image, read_ms, reads_per_s):
    with (
        slow_disk(image, read_ms) as device,
        Cgroup("blkio") as cgroup,
        cgroup.slow_disk(device, "read", reads_per_s),
    ):
        yield device, cgroup


def traced(*command):
    report = json.loads(mitrace("waits", "--json", "--", *command).stdout)
    validate(report)
    return report


def test_a_slow_disk_has_the_time_that_the_kernel_counts(image):
    with slow_disk(image, 20) as device:
        before_ns = read_ns(device)
        report = traced(*reading(device, 40))
        counted_ns = read_ns(device) - before_ns
    disk = report["total"]["waits"]["disks"][0]
    assert f"/dev/{disk['name']}" == device
    assert disk["in_service_ns"] == pytest.approx(counted_ns, rel=0.1)
    assert disk["held_ns"] + disk["queued_ns"] + disk["unseen_ns"] < 0.1 * counted_ns
    assert verdicts(report, "warning")[0] == "waits.disk"
    assert f"On {disk['name']} that is" in verdict(report, "waits.disk")["summary"]
    assert "disk.throttled" not in verdicts(report)


def test_a_limit_has_the_time_that_the_disk_does_not(image):
    with limited_disk(image, 10, reads_per_s=20) as (device, cgroup):
        before_ns = read_ns(device)
        report = traced(*cgroup.prefix, *reading(device, 30))
        counted_ns = read_ns(device) - before_ns
    disk, command = report["total"]["waits"]["disks"][0], report["command"]
    asleep_ns = command["wall_ns"] - command["user_ns"] - command["system_ns"]
    assert disk["queued_ns"] + disk["in_service_ns"] == pytest.approx(counted_ns, rel=0.1)
    assert disk["held_ns"] == pytest.approx(asleep_ns - counted_ns, rel=0.1)
    assert verdicts(report, "warning")[0] == "disk.throttled"
    assert "20 reads a second" in verdict(report, "disk.throttled")["summary"]


def test_a_limit_that_is_not_reached_is_not_blamed(image):
    with limited_disk(image, 20, reads_per_s=5000) as (device, cgroup):
        report = traced(*cgroup.prefix, *reading(device, 20))
    assert "disk.throttled" not in verdicts(report)
    assert report["total"]["waits"]["disks"][0]["held_ns"] == 0


@pytest.mark.slow
def test_the_advice_on_a_limit_works_on_this_hosts_version_of_cgroups(image):
    with limited_disk(image, 0, reads_per_s=20) as (device, cgroup):
        check_advice("disk.throttled", lambda: traced(*cgroup.prefix, *reading(device, 30)))


def test_a_read_from_a_file_server_is_named_by_its_mount(image, tmp_path):
    (mount := tmp_path / "share").mkdir()
    with Workload("hanging_fs", image, mount) as server:
        server.process.stdin.write("pace 30\n")
        server.process.stdin.flush()
        server.result()
        inside = ["nsenter", "-t", server.pid, "-m"]
        report = traced(*inside, "dd", f"if={mount}/image", "of=/dev/null", "count=200")
    found = verdict(report, "waits.disk")
    assert found["cause"]["object"] == str(mount)
    assert "the server of the mount" in found["summary"]
