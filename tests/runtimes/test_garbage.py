"""`cpu.gc`, on programs that spend half of their time in collections by their own clocks."""

import json
import subprocess

import pytest

from tests.runtimes.launch import PROGRAMS, builds, start
from tests.support.cli import mitrace, verdict, verdicts
from tests.support.workload import Workload

pytestmark = pytest.mark.host_only
OPTIONS = {"node": ["--expose-gc"], "java": ["-XX:+UseSerialGC"]}
SETTINGS = {
    "php": "gc_disable",
    "python": "gc.freeze",
    "java": "-Xmx",
    "node": "--max-old-space-size",
    "ruby": "RUBY_GC_HEAP",
    "go": "GOGC",
}


def check(runtime, started):
    reports = {}
    for mode in "collect", "keep":
        with started(mode) as workload:
            reports[mode] = json.loads(mitrace("cpu", "-p", workload.pid, "-d", 1, "--json").stdout)

    cpu = reports["collect"]["total"]["cpu"]
    assert cpu["gc_ns"] / (cpu["user_ns"] + cpu["kernel_ns"]) == pytest.approx(0.5, abs=0.12)
    advice = verdict(reports["collect"], "cpu.gc")["action"]
    assert [name for name, setting in SETTINGS.items() if setting in advice] == [runtime]
    assert "cpu.gc" not in verdicts(reports["keep"])


@pytest.mark.parametrize("build", builds("php", "python", "java", "node", "ruby"))
@pytest.mark.quick("java", "python")
def test_each_runtime(build):
    runtime = build.split("-")[0]
    check(runtime, lambda mode: start(build, "garbage", mode, options=OPTIONS.get(runtime, ())))


@pytest.mark.slow
@pytest.mark.parametrize("collector", ["G1", "Parallel", "Z"])
@pytest.mark.parametrize("build", ["java", "java-25"])
def test_javas_other_collectors(build, collector):
    options = [f"-XX:+Use{collector}GC"]
    check("java", lambda mode: start(build, "garbage", mode, options=options))


def test_go(tmp_path):
    build = ["go", "build", "-ldflags=-s -w", "-o", tmp_path / "garbage", PROGRAMS / "garbage.go"]
    subprocess.run(build, check=True)
    check("go", lambda mode: Workload(tmp_path / "garbage", mode))
