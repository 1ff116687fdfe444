"""The lab gives tests the machine that they ask for, and notices when a guest dies."""

from __future__ import annotations

import errno
import os
import socket
import subprocess
from pathlib import Path

import pytest

from scripts.support.cache import CHECKOUT
from tests.support import incidents
from tests.vm.guest import Guest, GuestDied

well_equipped = incidents.machine


def test_the_hosts_files_are_read_only():
    with pytest.raises(OSError) as refusal:
        (CHECKOUT / "written-by-a-guest").touch()
    assert refusal.value.errno == errno.EROFS


def test_a_guest_has_cgroups_but_no_network():
    controllers = Path("/sys/fs/cgroup/cgroup.subtree_control").read_text().split()
    assert {"cpu", "io", "memory"} <= set(controllers)
    assert [name for _, name in socket.if_nameindex()] == ["lo"]


@pytest.mark.lab_full
@well_equipped
@pytest.mark.parametrize("module", ["veth", "sch_netem", "nf_tables", "ext4", "zram", "dm_mod"])
def test_modules_load(module):
    subprocess.run(["modprobe", module], check=True)


@pytest.mark.lab_full
@well_equipped
def test_two_numa_nodes():
    assert Path("/sys/devices/system/node/has_memory").read_text() == "0-1\n"


@pytest.mark.lab_full
@well_equipped
def test_the_scratch_disk_takes_swap():
    subprocess.run("mkswap /dev/scratch && swapon /dev/scratch", shell=True, check=True)
    assert os.path.realpath("/dev/scratch") in Path("/proc/swaps").read_text()
    subprocess.run(["swapoff", "/dev/scratch"], check=True)


@pytest.mark.lab_full
@pytest.mark.boots_guests
@pytest.mark.guest(kernels=["6.12"])
class TestDrivenFromTheHost:
    def test_status_output_and_files_come_back(self, lab_kernel, tmp_path):
        command = "echo said; echo warned >&2; hostname >$MITRACE_VM_OUT/name; exit 7"
        result = Guest(lab_kernel, out=tmp_path).run(command)
        assert (result.returncode, result.stdout, result.stderr) == (7, "said\n", "warned\n")
        assert (tmp_path / "name").read_text() == "lab\n"

    def test_a_panic_is_reported_with_the_console(self, lab_kernel, tmp_path):
        with pytest.raises(GuestDied, match="sysrq triggered crash"):
            Guest(lab_kernel, out=tmp_path).run("echo c >/proc/sysrq-trigger")

    def test_a_hang_ends_at_the_time_limit(self, lab_kernel, tmp_path):
        with pytest.raises(GuestDied, match="still running after 2 s"):
            Guest(lab_kernel, out=tmp_path).run("sleep infinity", timeout_s=2)
