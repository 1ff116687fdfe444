import os
import subprocess
from pathlib import Path

from mitrace.host.facts import host_facts

SACK = Path("/proc/sys/net/ipv4/tcp_sack")


def test_facts_agree_with_the_kernel():
    facts, system = host_facts(os.getpid()), os.uname()
    assert (facts["kernel"], facts["arch"]) == (system.release, system.machine)
    assert facts["cpus"] == os.cpu_count()
    assert facts["clocksource"] in facts["clocksources"]


def test_sack_is_that_of_the_targets_namespace():
    ours = SACK.read_text() == "1\n"
    script = f"echo {int(not ours)} >{SACK} && echo ready && read _"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--net", "sh", "-c", script], **pipes) as target:
        assert target.stdout.readline() == b"ready\n"
        assert host_facts(target.pid)["tcp_sack"] is not ours
        assert host_facts()["tcp_sack"] is ours
    assert host_facts(target.pid)["tcp_sack"] is None
