"""`mitrace watch` left alone with an incident, and with a service that restarts."""

import signal
import time
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.support import incidents
from tests.support.captures import loaded, report_of
from tests.support.cli import Trace, verdicts
from tests.support.workload import Workload

pytestmark = incidents.machine


def watching(folder, *arguments):
    return Trace("watch", "--output-dir", folder, *arguments, format=None)


@pytest.mark.lab_full
def test_compaction_after_a_minute_leaves_one_capture_with_the_calm_before_it(tmp_path):
    with (
        incidents.compaction(memory=nullcontext) as victim,
        watching(tmp_path, "-p", victim.pid, "--after", 5) as watch,
    ):
        time.sleep(60)  # it is the calm, and waits for nothing
        assert not list(tmp_path.iterdir())
        with incidents.fragmented_memory():  # only now, as a minute can free whole huge pages
            stalls_before, began_ns = incidents.vmstat()["compact_stall"], time.time_ns()
            victim.go()
        assert incidents.vmstat()["compact_stall"] > stalls_before
        line = next(line for line in watch.process.stderr if line.startswith("Saved"))
    (path,) = tmp_path.glob("*.mitrace")
    assert str(path) in line
    report = report_of(path)
    assert verdicts(report, "warning")[0] == "thp.compaction"
    assert not report["quality"]["cut_short"]
    calm = [it for it in loaded(path).intervals if it.start_ns + it.duration_ns < began_ns]
    assert sum(it.duration_ns for it in calm) >= 55 * 10**9
    assert not any(moment["faults"]["count"] for moment in report["timeline"][: len(calm) - 1])


@pytest.mark.lab_full
def test_the_same_work_on_healthy_memory_leaves_none(tmp_path):
    with incidents.helpful_huge_pages() as victim, watching(tmp_path, "-p", victim.pid):
        time.sleep(10)  # to fill the window that is judged
        victim.go()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("by", ["--cgroup", pytest.param("--comm", marks=pytest.mark.lab_full)])
def test_a_service_is_followed_across_a_restart(tmp_path, by):
    """As under systemd, its cgroup is removed when it stops and made anew when it starts."""
    cgroup = Path("/sys/fs/cgroup/restarting.service")
    enter = ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "sh"]
    target = cgroup if by == "--cgroup" else "fault_kinds"
    faults = {}

    def save():
        watch.process.send_signal(signal.SIGUSR1)
        next(line for line in watch.process.stderr if "SIGUSR1" in line)

    cgroup.mkdir()
    with watching(tmp_path, by, target, "--after", 0, "-i", 1, "--budget", "off") as watch:
        for _ in range(2):
            cgroup.mkdir(exist_ok=True)
            with Workload("fault_kinds", "anon", 4, prefix=enter) as service:
                save()  # after two whole intervals, it has been looked for since it started
                save()
                faults[service.pid] = service.go()["faults"]
                service.finish()
            cgroup.rmdir()
            save()
        save()
    report = report_of(max(tmp_path.glob("*.mitrace"), key=lambda path: path.stat().st_mtime_ns))
    # The shell that put it in the cgroup had the same PID.
    services = [it for it in report["processes"] if it["comm"] == "fault_kinds"]
    seen = {it["pid"]: it["faults"]["count"] for it in services}
    for pid, count in faults.items():
        assert seen[pid] >= count > 0
