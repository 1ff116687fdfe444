"""Disks and pipes."""

import os
import sys

from tests.servers.incidents.scene import WEB, Incident, doing, incident, together, writes
from tests.support.cgroup import Cgroup
from tests.support.disks import reading, slow_disk


@incident
def slow_fsync_in_redis(stage):
    cgroup, (device, folder) = stage.enter_context(Cgroup("blkio")), stage.disk()
    always = ["--dir", folder, "--appendonly", "yes", "--appendfsync", "always"]
    pid = stage.redis(*always, prefix=cgroup.prefix)
    sick = together(writes(stage), cgroup.slow_disk(device, "write", 10))
    return Incident(
        pid, writes(stage), sick, "disk.throttled", f"fsync of {folder}/appendonlydir/", net=True
    )


@incident
def cold_page_cache_in_nginx(stage):
    cgroup, (device, folder) = stage.enter_context(Cgroup("blkio")), stage.disk()
    stage.run(
        "dd", "if=/dev/zero", f"of={folder}/video", "bs=1M", "count=8", "conv=fsync", "status=none"
    )
    pid = stage.nginx(f"root {folder};", prefix=cgroup.prefix)
    evict = 'echo ready; while sleep 0.1; do dd if="$0" iflag=nocache count=0; done'
    healthy, load = (stage.load(f"{WEB}/video", clients=1, pause_s=0.1) for _ in range(2))
    cold = stage.running("sh", "-c", evict, folder / "video")
    sick = together(cgroup.slow_disk(device, "read", 20), cold, load)
    return Incident(pid, healthy, sick, "disk.throttled", f"reading {folder}/video", net=True)


@incident
def backup_on_the_disk_of_nginx(stage):
    files, image, mounted = (stage.folder / it for it in ("files", "image", "mounted"))
    files.mkdir(), mounted.mkdir()
    (files / "picture").write_bytes(bytes(range(256)) * 256)
    stage.run("mkfs.ext4", "-q", "-O", "^has_journal", "-d", files, image, "256M")
    device = stage.enter_context(slow_disk(image, 5))
    stage.run("mount", "-r", device, mounted)
    pid = stage.nginx(f"root {mounted}; directio 4k;")
    healthy, load = (stage.load(f"{WEB}/picture", clients=1, pause_s=0.05) for _ in range(2))
    backup = stage.running("sh", "-c", 'echo ready; exec "$@"', "sh", *reading(device, 64, "4M"))
    return Incident(pid, healthy, together(backup, load), "waits.disk", ", and dd (", net=True)


# It reads quickly until the file `slow` exists. The pipe is as small as can be, to fill soon.
LOG_SHIPPER = """
import fcntl, os, sys, time
open("/proc/self/comm", "w").write("shipper")
print("ready", flush=True)
pipe = os.open(sys.argv[1] + "/access.log", os.O_RDONLY)
fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
while os.read(pipe, 4096):
    time.sleep(0.8 * os.path.exists(sys.argv[1] + "/slow"))
"""


@incident
def full_log_pipe_in_nginx(stage):
    os.mkfifo(log := stage.folder / "access.log")
    stage.start(sys.executable, "-c", LOG_SHIPPER, stage.folder)
    healthy, load = (stage.load(f"{WEB}/{'x' * 200}") for _ in range(2))
    sick = together(doing((stage.folder / "slow").touch), load)
    return Incident(
        stage.nginx("return 200 ok;", log), healthy, sick, "waits.pipe", str(log), net=True
    )
