"""Starting Debian's real servers."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager

# A prefix that gives a server a loopback interface of its own.
ALONE = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


@contextmanager
def server(*argv, ready):
    """Started, as far as the line of its log that matches `ready`; gone with its children after."""
    with subprocess.Popen(
        list(map(str, argv)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            started = any(re.search(ready, line, re.IGNORECASE) for line in process.stdout)
            assert started, f"{argv} did not start"
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)
