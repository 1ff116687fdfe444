"""Waits that the kernel shows much as it does others, each beside the one that it resembles."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from mitrace.host.syscall_names import syscall_name

from tests.servers.stage import Stage
from tests.support.cgroup import Cgroup
from tests.support.cli import Trace, mitrace, process, verdict, verdicts
from tests.support.schema import validate
from tests.support.waiting import wait_until
from tests.support.workload import ROOT, Workload, traced

pytestmark = pytest.mark.host_only
EXACT = ["--budget", "off"]


def time_ns(figures, kind):
    return sum(it["total_ns"] for it in figures["waits"]["on"] if it["kind"] == kind)


def assert_joins(trace, truth):
    validate(trace.report)
    total = trace.report["total"]
    assert time_ns(total, "thread") > 0.99e9  # five threads sleep for 200 ms each
    assert time_ns(total, "thread") < truth["waited_ns"]
    assert "waits.lock" not in verdicts(trace.report)


@pytest.mark.parametrize("how", ["libc", "glibc-2.43"])
def test_joining_a_thread_is_no_contended_mutex(how):
    assert_joins(*traced("waits", "subtle_waits", "join", how, options=EXACT))


def test_nor_is_it_with_musl(tmp_path):
    program = tmp_path / "with_musl"
    source = ROOT / "tests/workloads/subtle_waits.c"
    subprocess.run(["musl-gcc", "-O2", "-static", "-o", program, source], check=True)
    assert_joins(*traced("waits", program, "join", "libc", options=EXACT))


def test_a_shared_futex_with_no_owner_and_no_thread_is_neither():
    trace, _ = traced("waits", "subtle_waits", "join", "no-thread", options=EXACT)
    assert time_ns(trace.report["total"], "futex") > 0.99e9
    assert "waits.lock" not in verdicts(trace.report)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def stop_and_continue(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: state_of(pid) == "T")
    os.kill(pid, signal.SIGCONT)
    wait_until(lambda: state_of(pid) == "S")


def wait_until_in(pid, call):
    """Until it sleeps in a syscall with that in its name."""

    def is_in():
        number = Path(f"/proc/{pid}/syscall").read_text().split()[0]
        return number.isdigit() and call in syscall_name(int(number), False)

    wait_until(is_in)


@pytest.mark.parametrize("before_the_trace", [True, False])
@pytest.mark.parametrize(
    ("call", "kind", "alarms"),
    [
        ("poll", "answer", ["waits.dependency"]),
        ("futex", "mutex", ["waits.lock", "waits.stuck"]),
        ("nanosleep", "timer", []),
    ],
)
@pytest.mark.quick(
    "futex-mutex-alarms1-True", "poll-answer-alarms0-True", "nanosleep-timer-alarms2-False"
)
def test_a_wait_is_the_same_after_a_stop(call, kind, alarms, before_the_trace):
    with Workload("subtle_waits", "restart", call) as workload:
        workload.start()
        wait_until_in(workload.pid, call)
        if before_the_trace:
            stop_and_continue(workload.pid)
        with Trace("waits", "-p", workload.pid, "-d", 1.2) as trace:
            if not before_the_trace:
                stop_and_continue(workload.pid)
            trace.stop(how=None)
        wait_until_in(workload.pid, "restart")
    assert time_ns(trace.report["total"], kind) > 0.7 * trace.report["duration_ns"]
    raised = set(verdicts(trace.report, "warning"))
    assert raised & set(alarms) if alarms else not raised & {"waits.dependency", "waits.lock"}


@pytest.mark.parametrize("reader", ["client", "once", "loop"])
def test_an_answer_lasts_until_its_last_byte(reader):
    trace, truth = traced("waits", "subtle_waits", "parts", reader, options=EXACT)
    waits = process(trace.report, truth["pid"])["waits"]
    (peer,) = waits["peers"]
    assert (peer["remote"], peer["requests"]) == (truth["peer"], 5)
    assert peer["total_ns"] == pytest.approx(truth["waited_ns"], rel=0.1)
    assert 0.199e9 < peer["p50_ns"] * 1.02 < truth["waited_ns"] / 3
    assert waits["held_up_ns"]["network"] == pytest.approx(truth["waited_ns"], rel=0.1)
    assert time_ns(trace.report["total"], "unasked") < 0.05 * truth["waited_ns"]
    assert "waits.dependency" in verdicts(trace.report, "warning")
    assert truth["peer"] in verdict(trace.report, "waits.dependency")["summary"]


@pytest.mark.parametrize("reader", ["subscriber", "loop-subscriber"])
def test_news_for_a_subscriber_is_no_part_of_an_answer(reader):
    trace, truth = traced("waits", "subtle_waits", "parts", reader, options=EXACT)
    (peer,) = trace.report["total"]["waits"]["peers"]
    assert peer["requests"] == 5
    assert peer["total_ns"] < 0.2 * truth["waited_ns"]
    assert "waits.dependency" not in verdicts(trace.report, "warning")


@pytest.mark.parametrize("flag", ["O_SYNC", "O_DSYNC", "O_DIRECT"])
@pytest.mark.quick("O_DSYNC")
def test_the_flag_that_makes_each_write_wait_is_named(flag):
    with Stage() as stage, Cgroup("blkio") as cgroup:
        device, folder = stage.disk()
        prefix = [*cgroup.prefix, *stage.inside]
        with (
            Workload("subtle_waits", "write", flag, folder / "log", prefix=prefix) as workload,
            cgroup.slow_disk(device, "write", 10),
            Trace("waits", "-p", workload.pid) as trace,
        ):
            workload.go()
    action = verdict(trace.report, "disk.throttled")["action"]
    assert [it for it in ("O_SYNC", "O_DSYNC") if it in action] == [flag] * (flag != "O_DIRECT")


@contextmanager
def file_server(folder):
    """Gives the server, the prefix that enters its namespace, and how to hang it."""
    with Workload("hanging_fs", "/etc/passwd", folder) as server:

        def hang():
            print("all", file=server.process.stdin, flush=True)
            server.result()

        yield server, ["nsenter", "-t", server.pid, "--mount"], hang


@pytest.mark.parametrize("call", ["open", "stat", "fstat"])
@pytest.mark.quick("open")
def test_a_call_that_hangs_on_a_fuse_mount_is_stuck_on_that_mount(call, tmp_path):
    with file_server(tmp_path) as (server, enter, hang):
        # The root needs no lookup, so `stat` of it hangs only after the path has been walked.
        path = tmp_path if call == "stat" else tmp_path / "passwd"
        with Workload("subtle_waits", "path", call, path, prefix=enter) as workload:
            try:
                hang()
                workload.start()
                wait_until_in(workload.pid, call.removeprefix("f"))
                report = json.loads(mitrace("waits", "-p", workload.pid, "-d", 1, "--json").stdout)
            finally:
                server.process.kill()  # or the workload could not be killed
    validate(report)
    found = verdict(report, "waits.stuck")
    assert str(tmp_path) in found["summary"]
    assert "use_file" in " ".join(found["evidence"])
    account = report["total"]["account"]
    assert account["parts_ns"]["disk"] > 0.95 * account["thread_ns"]


def test_opening_a_fifo_that_has_no_writer_is_not_stuck(tmp_path):
    os.mkfifo(tmp_path / "jobs")
    with Workload("subtle_waits", "path", "open", tmp_path / "jobs") as workload:
        workload.start()
        wait_until_in(workload.pid, "open")
        report = json.loads(mitrace("waits", "-p", workload.pid, "-d", 1, "--json").stdout)
    assert verdicts(report, "warning") == []
