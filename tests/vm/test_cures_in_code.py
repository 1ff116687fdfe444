"""Cures that are a change to the program: it is run without one, with it, and without it again."""

import pytest

from tests.live.test_nagle import exchange
from tests.support.cli import verdicts
from tests.support.workload import traced


def test_tcp_nodelay_ends_the_stalls():
    for sockets in ("nagle", "nodelay", "nagle"):
        reports, _ = exchange("server", sockets, command="tcp")
        assert ("tcp.nagle" in verdicts(reports["server"])) == (sockets == "nagle")


@pytest.mark.guest(memory_mb=2048)
def test_posix_spawn_ends_the_stalls():
    for how in ("fork", "spawn", "fork"):
        trace, _ = traced("faults", "forks", how, 1024, 10, 20)
        assert ("faults.fork" in verdicts(trace.report)) == (how == "fork")
