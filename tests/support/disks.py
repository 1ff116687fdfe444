"""Disks of the test's own, and what the kernel counts of them."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from mitrace.units import MS

from tests.support.cli import paste
from tests.support.workload import Workload


def read_ns(device):
    """How long its reads have taken in all, queued and in service."""
    return MS * int(Path("/sys/block", Path(device).name, "stat").read_text().split()[3])


@contextmanager
def slow_disk(image, read_ms):
    """A device with the bytes of that file. It serves one read of up to 128 kB at a time."""
    with tempfile.TemporaryDirectory() as folder, Workload("hanging_fs", image, folder) as server:
        server.process.stdin.write(f"pace {read_ms}\n")
        server.process.stdin.flush()
        server.result()
        file = f"/proc/{server.pid}/root{folder}/{Path(image).name}"
        attach = ["losetup", "--find", "--show", "--read-only", "--direct-io=on", file]
        device = subprocess.check_output(attach, text=True).strip()
        try:
            yield device
        finally:
            subprocess.run(["losetup", "--detach", device], check=True)


@contextmanager
def null_disk(request_ms):
    """In a guest: one that takes one request at a time, so that the rest queue in the kernel."""
    paste(
        "modprobe null_blk irqmode=2 hw_queue_depth=1 submit_queues=1 "
        f"completion_nsec={request_ms * MS} && echo mq-deadline >/sys/block/nullb0/queue/scheduler"
        " && echo 32 >/sys/block/nullb0/queue/nr_requests"
        " && echo 0 >/sys/block/nullb0/queue/wbt_lat_usec"
    )
    try:
        yield "/dev/nullb0"
    finally:
        paste("modprobe -r null_blk")


def reading(device, blocks, size="4k"):
    """A command that reads them one by one, past the page cache."""
    options = ["of=/dev/null", f"bs={size}", f"count={blocks}", "iflag=direct", "status=none"]
    return ["dd", f"if={device}", *options]


@contextmanager
def running(*argv):
    with subprocess.Popen(list(map(str, argv))) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def writing(device, cgroup):
    """Each write is four requests. The kernel counts writes apart from the target's reads."""
    Path("/sys/block", Path(device).name, "queue/max_sectors_kb").write_text("16")
    write = ["dd", "if=/dev/zero", f"of={device}", "bs=64k", "oflag=direct"]
    with running(*cgroup.prefix, *write) as neighbour:
        yield neighbour
