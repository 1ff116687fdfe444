"""The sampler of goroutines, against a Go program's own clock, block profile and stack trace."""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from mitrace import _native
from mitrace.model.stacks import CUT_SHORT
from mitrace.trace.goroutines import CPU_SHARE, GoroutineSampler

from tests.runtimes.go import OTHER_RELEASES, STRIPPED, Watched, build, has, watch
from tests.support.cli import mitrace
from tests.support.workload import Workload

pytestmark = pytest.mark.host_only

# What each function calls to wait, and the reasons given. Before Go 1.20, locks gave `semacquire`.
WAITS = {
    "main.forMutex": ("sync.(*Mutex).Lock", {"sync.Mutex.Lock", "semacquire"}),
    "main.forReading": ("sync.(*RWMutex).RLock", {"sync.RWMutex.RLock", "semacquire"}),
    "main.forRoom": ("runtime.chansend", {"chan send"}),
    "main.forPool": ("database/sql.(*DB).conn", {"select"}),
    "main.forTimer": ("time.Sleep", {"sleep"}),
    "main.forPeer": ("internal/poll.(*FD).Read", {"IO wait"}),
    "main.forKernel": ("syscall.Nanosleep", {""}),
}
IN_BLOCK_PROFILE = ["main.forMutex", "main.forReading", "main.forRoom", "main.forPool"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("go"))


@pytest.fixture(scope="module", params=["local", *OTHER_RELEASES])
def every_wait(request, tmp_path_factory):
    with Workload(build(tmp_path_factory.mktemp("go"), request.param), "every") as workload:
        return watch(workload, 4)


def check_frames(watched):
    (sample,) = watched.samples_in("main.innermost")
    frames = [[it.name, it.file, it.line, it.inlined] for it in reversed(sample.stack)]
    callers = frames[[it[0] for it in frames].index("main.innermost") + 1 :]
    assert ["main.inner", True] in [[it[0], it[3]] for it in callers]
    assert callers == watched.after["trace"]
    assert not any(CUT_SHORT in it.stack for it in watched.drain.samples)


def test_frames_are_those_of_gos_own_stack_trace(every_wait):
    check_frames(every_wait)


def test_each_wait_shows_its_function_and_reason(every_wait):
    for function, (callee, reasons) in WAITS.items():
        heaviest = max(every_wait.samples_in(function), key=lambda it: it.weight_ns)
        assert has(heaviest, callee)
        assert heaviest.reason in reasons
        assert heaviest.state == ("syscall" if function == "main.forKernel" else "waiting")
        assert not heaviest.parked_for_long


def test_the_time_is_that_of_the_programs_own_clock(every_wait):
    found = {it: every_wait.found(it) for it in WAITS}
    assert found == pytest.approx({it: every_wait.own("waited_ns", it) for it in WAITS}, rel=0.1)
    process = every_wait.process
    assert process.dropped_ns < 0.01 * process.alive * process.sampled_ns


def test_the_time_is_that_of_the_block_profile(every_wait):
    found = {it: every_wait.found(it, ["waiting"]) for it in IN_BLOCK_PROFILE}
    assert found == pytest.approx({it: every_wait.own("blocked_ns", it) for it in found}, rel=0.1)


def test_a_split_between_two_functions(program):
    with Workload(program, "split") as workload:
        watched = watch(workload, 2.5)
    heavy, light = watched.found("main.heavy"), watched.found("main.light")
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.05)


def test_a_wait_from_before_is_parked_for_long(every_wait):
    (sample,) = every_wait.samples_in("main.innermost")
    assert sample.parked_for_long
    assert not any(has(it, "main.innermost") for it in every_wait.drain.waits)


@pytest.mark.slow
@pytest.mark.parametrize("release", ["local", *OTHER_RELEASES])
@pytest.mark.parametrize(
    ("options", "cgo"),
    [
        ([], False),
        (["-buildmode=pie", STRIPPED], False),
        (["-buildmode=pie", f"{STRIPPED} -linkmode=external"], True),
    ],
    ids=["symbols", "pie", "cgo-pie"],
)
def test_other_ways_to_link(release, options, cgo, tmp_path):
    with Workload(build(tmp_path, release, options, cgo), "every") as workload:
        check_frames(watch(workload, 0.6))


def test_in_a_container_whose_program_was_deleted(program, tmp_path):
    shutil.copy(program, tmp_path)
    apart = ["unshare", "--pid", "--fork", "--mount", "--root", tmp_path]
    with Workload(Path("/waits"), "every", prefix=apart) as workload:
        (tmp_path / "waits").unlink()
        outer = workload.pid
        workload.pid = int(Path(f"/proc/{outer}/task/{outer}/children").read_text())
        try:
            check_frames(watch(workload, 0.6))
        finally:
            workload.pid = outer


def own_memory_bytes():
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.slow
def test_busy_goroutines_in_an_idle_crowd(program):
    with Workload(program, "crowd") as workload, closing(GoroutineSampler()) as sampler:
        memory_bytes = own_memory_bytes()
        sampler.watch([workload.pid], patience_s=10)
        rounds = 0
        while rounds < 8:  # The two opening surveys come on top of the budget.
            time.sleep(0.05)
            rounds += sum(it.rounds for it in sampler.drain().processes.values())
        before = workload.go()
        time.sleep(5)
        watched = Watched(sampler.drain(), before, workload.go())
        assert own_memory_bytes() - memory_bytes < 20e6

    busy = "main.forTimer"
    assert watched.found(busy) == pytest.approx(watched.own("waited_ns", busy), rel=0.1)
    assert watched.found("main.idle") == pytest.approx(100_000, rel=0.05)
    briefly_ns = sum(
        it.weight_ns for it in watched.samples_in("main.idle") if not it.parked_for_long
    )
    assert briefly_ns / watched.process.sampled_ns + watched.found(busy) == pytest.approx(
        50, rel=0.1
    )
    assert watched.process.alive == pytest.approx(watched.after["goroutines"], abs=20)
    assert watched.drain.cpu_ns < 1.1 * CPU_SHARE * watched.process.sampled_ns


def test_a_leak_grows_and_shows_where(program):
    with Workload(program, "leak") as workload, closing(GoroutineSampler()) as sampler:
        sampler.watch([workload.pid], patience_s=10)
        steps = []
        for _ in range(2):
            time.sleep(1)
            steps.append(Watched(sampler.drain(), {}, workload.go()))

    first, second = steps
    grown = second.after["goroutines"] - first.after["goroutines"]
    assert grown > 50
    assert second.process.alive - first.process.alive == pytest.approx(grown, rel=0.3)
    more = second.found("main.leaked") - first.found("main.leaked")
    assert more == pytest.approx(grown, rel=0.3)


def test_one_slow_request_in_a_hundred_is_seen_when_it_waits(program):
    with Workload(program, "requests") as workload:
        watched = watch(workload, 2.5)
        time.sleep(0.4)
        truths = workload.go()["rare"]

    seen = [it for it in watched.drain.waits if has(it, "main.rarely")]
    start_ns, end_ns = watched.before["now_ns"] + 0.2e9, watched.after["now_ns"]
    whole = [it for it in truths if start_ns < it[0] and it[1] < end_ns]
    assert len(whole) >= 3
    assert len({it.goroutine for it in seen}) == len(seen) >= len(whole)
    for began_ns, ended_ns in whole:
        # The clock is read just after the goroutine is.
        within = [it for it in seen if began_ns < it.first_seen_ns]
        within = [it for it in within if it.last_seen_ns < ended_ns + 20e6]
        assert any(it.last_seen_ns - it.first_seen_ns > 100e6 for it in within)
    (parent,) = {it.parent for it in seen}
    servers = {it.goroutine for it in watched.drain.waits if has(it, "main.serve")}
    assert {parent} == servers or b"go1.19" in program.read_bytes()


def test_processes_come_and_go(program):
    with closing(GoroutineSampler()) as sampler, Workload(program) as staying:
        with Workload(program) as leaving:
            sampler.watch([staying.pid, leaving.pid, os.getpid()], patience_s=10)
            time.sleep(0.5)
            assert set(sampler.drain().processes) == {staying.pid, leaving.pid}
        time.sleep(0.1)
        sampler.drain()
        time.sleep(0.4)
        assert set(sampler.drain().processes) == {staying.pid}
    assert _native.Goroutines.of(os.getpid()) is None
    assert not sampler.drain().samples


def test_an_unknown_release_is_not_guessed_at(program, tmp_path):
    version = subprocess.check_output(["go", "version", program], text=True).split()[1]
    future = re.sub(r"^go1\.\d\d", "go1.99", version)
    (tmp_path / "future").write_bytes(
        program.read_bytes().replace(version.encode(), future.encode())
    )
    (tmp_path / "future").chmod(0o755)
    with Workload(program) as known, Workload(tmp_path / "future") as unknown:
        found = json.loads(mitrace("doctor", "--json", "-p", known.pid, unknown.pid).stdout)
        with closing(GoroutineSampler()) as sampler:
            sampler.watch([unknown.pid], patience_s=10)
            drain = sampler.drain()

    assert [(it["runtime"], it["goroutines_readable"]) for it in found["processes"]] == [
        (f"Go {version[2:]}", True),
        (f"Go {future[2:]}", False),
    ]
    assert "does not know that release" in found["processes"][1]["reason"]
    assert drain.unreadable == {unknown.pid: found["processes"][1]["reason"]}
