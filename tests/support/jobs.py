"""Stopping a process as Ctrl-Z in a shell does."""

import os
import signal

from tests.support.waiting import wait_until


def as_a_shells_job():
    """A `preexec_fn`. The kernel drops the signal for a group that no shell could continue."""
    os.setpgrp()
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)


def suspend(pid):
    os.kill(pid, signal.SIGTSTP)
    wait_until(lambda: os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG), "it never stopped", 30)
