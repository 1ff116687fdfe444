"""What a target no longer uses can be unmounted, while mitrace runs on."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.metrics import Export
from tests.support.waiting import wait_until
from tests.support.workload import ROOT, Workload

pytestmark = pytest.mark.host_only
PATIENCE_S = 25

# Each folder is a mount of its own, and gets used in the way that its name says.
USER = """
import _ctypes, ctypes, os, subprocess, sys, time
os.chdir(sys.argv[1])
def run(*argv, **options):
    return subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **options)
print("ready", flush=True)
input()
run("exited/callers", "alone", "500").wait()
os.remove("exited/callers")
run("replaced_by_exec/callers", "alone", "300", "/bin/sleep", "600")
run("/usr/sbin/chroot", "root", "/callers", "alone", "300").wait()
library = ctypes.CDLL("unloaded/library.so")
for _ in range(20):
    library.touch()
    time.sleep(0.02)
print("{}", flush=True)
input()
os.write(1, b"{}\\n")
_ctypes.dlclose(library._handle)
os.read(0, 1)
"""
LIBRARY = "#include <string.h>\nstatic char a[1 << 26]; void touch() { memset(a, 1, sizeof(a)); }"
MOUNTS = ("exited", "replaced_by_exec", "root", "unloaded")
# The other files give each copy an inode of its own, so that it counts as another program.
MOUNT_ALL = f"""cd "$0"; for it in {" ".join(MOUNTS)}; do
        mkdir $it; mount -t tmpfs none $it
        for other in *; do touch $it/_$other; done; cp callers library.so $it
    done; mkdir root/tmp; exec "$@" """


@pytest.mark.parametrize("interval_s", [1, 600])
@pytest.mark.quick("600")
def test_mounts_are_free_within_seconds(interval_s, tmp_path):
    source = ROOT / "tests/workloads/callers.c"
    subprocess.run(["cc", "-O2", "-static", "-o", tmp_path / "callers", source], check=True)
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "library.so"]
    subprocess.run(compiler, input=LIBRARY, text=True, check=True)
    prefix = ["unshare", "--mount", "sh", "-ec", MOUNT_ALL, tmp_path]

    user = Workload(Path(sys.executable), "-c", USER, tmp_path, prefix=prefix)
    with user, Export("-p", user.pid, "-i", interval_s) as export:
        user.go()
        held = Path(f"/proc/{export.process.pid}/maps")
        wait_until(lambda: "unloaded/library.so" in held.read_text())
        user.go()
        assert still_busy(user.pid, [tmp_path / it for it in MOUNTS]) == []


def still_busy(pid, mounts):
    def is_busy(mount):
        umount = ["nsenter", "-t", str(pid), "--mount", "umount", mount]
        return subprocess.run(umount, capture_output=True, check=False).returncode != 0

    deadline_s = time.monotonic() + PATIENCE_S
    while (mounts := list(filter(is_busy, mounts))) and time.monotonic() < deadline_s:
        time.sleep(0.5)
    return [it.name for it in mounts]
