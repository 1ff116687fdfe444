"""Running a script of tools/ under plain bpftrace, as its users do."""

import json
import os
import subprocess
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path

from mitrace.trace.external_tool import ExternalTool

from tests.support.waiting import wait_until
from tests.support.workload import ROOT
from tests.vm.tools import new_bpftrace

VERSIONS = ("0.17", "0.23")
EPOLL_WAITS = ("232", "281")  # on x86-64


def environment(version):
    """One in which `bpftrace` is that version."""
    first = f"{new_bpftrace().parent}:" * (version == "0.23")
    env = os.environ | {"PATH": first + os.environ["PATH"]}
    assert f"v{version}." in subprocess.check_output(["bpftrace", "-V"], env=env, text=True)
    return env


@contextmanager
def script(name, pid, version="0.17"):
    """Live inside the `with` block. Afterwards it holds each map that was printed."""
    argv = ["bpftrace", "-f", "json", str(ROOT / "tools" / name), str(pid)]
    live = environment(version) | {"__BPFTRACE_NOTIFY_PROBES_ATTACHED": "1"}
    tool = ExternalTool(argv, subprocess.PIPE, subprocess.STDOUT, live)
    maps, said = defaultdict(Counter), []
    with tool.process.stdout as output:
        try:
            while b"PROBES_ATTACHED" not in (line := output.readline()):
                said.append(line)
                assert line, said
            # 0.17 notices SIGINT only while it waits for events.
            wait_until(lambda: _waits_for_events(tool.process.pid))
            yield maps
            tool.interrupt()
            said += output.readlines()
        finally:
            tool.finish()
    assert not [line for line in said if b"WARNING" in line and b"MEMLOCK" not in line]
    for message in (json.loads(line) for line in said if line.startswith(b"{")):
        assert message["type"] != "helper_error", message
        if message["type"] == "map":
            for map_name, rows in message["data"].items():
                maps[map_name] = Counter(rows) if isinstance(rows, dict) else rows


def _waits_for_events(pid):
    return Path(f"/proc/{pid}/syscall").read_text().split()[0] in EPOLL_WAITS
