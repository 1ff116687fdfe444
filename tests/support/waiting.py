"""Waiting for something that sends no signal."""

import time
from pathlib import Path

from tests.support.cli import PATIENCE_S


def wait_until(condition):
    """Polls until it gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return result


def wait_until_asleep(pid):
    """The file names a syscall only once the thread has left the CPU inside it."""
    wait_until(lambda: Path(f"/proc/{pid}/syscall").read_text().split()[0].isdigit())
