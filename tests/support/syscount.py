"""libbpf-tools' syscount, as an independent count and as the cost to beat."""

import shutil
import signal
import subprocess
from contextlib import contextmanager

# It needs tracefs, which is mounted where only it can see it.
WITH_TRACEFS = 'mount -t tracefs none /sys/kernel/tracing 2>/dev/null; exec stdbuf -oL "$@"'


@contextmanager
def syscount(pid, *options):
    """Live inside the `with` block. Afterwards, what it yields holds the counts by name."""
    program = shutil.which("syscount", path="/usr/sbin:/usr/bin")
    argv = ["unshare", "--mount", "sh", "-c", WITH_TRACEFS, "sh", program, "-T", "500"]
    counts = {}
    with subprocess.Popen([*argv, "-p", str(pid), *options], stdout=subprocess.PIPE) as tool:
        try:
            assert tool.stdout.readline().startswith(b"Tracing "), "syscount did not start"
            yield counts
        finally:
            tool.send_signal(signal.SIGINT)
        rows = (line.split() for line in tool.stdout.read().decode().splitlines())
        counts.update({row[0]: int(row[1]) for row in rows if row[1:] and row[1].isdigit()})
