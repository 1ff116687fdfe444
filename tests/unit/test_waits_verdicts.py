"""The account and the rules on waits, on either side of each threshold."""

import shlex
from collections import Counter

import pytest
from mitrace.analysis import fold
from mitrace.analysis.analyse import analyse
from mitrace.model.capture import Usage
from mitrace.model.stacks import Frame
from mitrace.model.tally import Tally
from mitrace.probes.waits.kinds import KINDS, cause_of
from mitrace.probes.waits.tally import Waits
from mitrace.render import BINARY_FORMATS, FORMATS, render
from mitrace.store.redaction import redact
from mitrace.units import MS, SECOND

from tests.support import made_up
from tests.support.showcase import HOSTILE_NAMES


def waiting(kind, ms, each_ms=50, on="/data/file", cpu_ms=None, threads=1, holder=None):
    """One second, in which it otherwise runs or, if that is given, idles."""
    cpu_ms = 1000 - ms if cpu_ms is None else cpu_ms
    waits = Waits(Tally())
    waits.time_ns[kind] = waits.on[kind][on].cost_ns = ms * MS
    waits.time_ns["idle"] += (threads * 1000 - ms - cpu_ms) * MS
    waits.on[kind][on].latency.add(each_ms * MS, max(1, ms // each_ms))
    waits.on[kind][on].held_by = holder
    waits.stacks[(*made_up.stack("main", "work"), cause_of(kind))] = ms * MS
    return made_up.process(waits=waits.tally, usage=made_up.usage(cpu_ms * MS, threads=threads))


def judged(processes):
    return [(it.id, it.level) for it in made_up.report(processes, probes=["waits"]).verdicts]


@pytest.mark.parametrize(
    ("kind", "id_"),
    [
        ("mutex", "waits.lock"),
        ("file_lock", "waits.lock"),
        ("file_read", "waits.disk"),
        ("pipe_write", "waits.pipe"),
        ("answer", "waits.dependency"),
    ],
)
def test_waits_are_graded_by_their_share_of_the_working_time(kind, id_):
    graded = [judged(waiting(kind, ms, each_ms=160, threads=200)) for ms in (140, 190, 210, 510)]
    assert graded == [
        [("waits.ok", "ok")],
        [(id_, "info")],
        [(id_, "warning")],
        [(id_, "critical")],
    ]


@pytest.mark.parametrize(
    ("kind", "id_", "lengths_ms"),
    [
        ("sync", "waits.disk", (15, 20, 30)),
        ("mid_request", "waits.lock", (15, 20, 30)),
        ("answer", "waits.dependency", (75, 100, 150)),
    ],
)
def test_many_quick_ones_are_only_info(kind, id_, lengths_ms):
    graded = [judged(waiting(kind, 900, each_ms)) for each_ms in lengths_ms]
    assert graded == [[(id_, level)] for level in ("info", "warning", "critical")]


def test_a_peer_at_97_ms_is_judged_as_one_at_100():
    assert judged(waiting("answer", 970, 97)) == judged(waiting("answer", 1000, 100))


@pytest.mark.parametrize("kind", [it for it in KINDS if KINDS[it].standing == "unclear"])
def test_a_wait_that_is_not_understood_is_shown_with_its_code_and_rules_nothing_out(kind):
    report = made_up.report(waiting(kind, 990, each_ms=5000), probes=["waits", "cpu"])
    screen = render(report, "text")

    (found,) = [it for it in report.verdicts if it.probe == "waits"]
    assert (found.id, found.level, found.cause.function) == ("unclear", "info", "work")
    assert report.ruled_out == ["CPU limits"]
    assert "Where     100%  work ← main" in screen
    assert "All clear" not in screen


@pytest.mark.parametrize("kind", ["idle", "event_loop", "condition"])
def test_a_wait_for_new_work_is_all_clear(kind):
    report = made_up.report(
        waiting(kind, 990, each_ms=5000, cpu_ms=10, threads=2), probes=["waits"]
    )
    assert [it.id for it in report.verdicts] == ["waits.ok"]
    assert report.ruled_out == ["locks", "disk", "peers"]


def test_a_wait_for_a_child_is_unclear_unless_the_child_is_traced():
    assert judged(waiting("child", 990)) == [("unclear", "info")]
    assert judged({1: waiting("child", 990), 2: made_up.process("cc")}) == [("waits.ok", "ok")]


@pytest.mark.parametrize(
    ("missing", "level"), [("waits", "warning"), ("tcp", "info"), (None, "ok")]
)
def test_a_report_that_lacks_a_probe_is_never_ok(missing, level):
    capture = made_up.capture(made_up.process(), probes=["faults", "tcp", "waits"])
    capture.header.probes = [it for it in capture.header.probes if it != missing]
    first = analyse(capture).verdicts[0]
    assert (first.level, first.id == "no-data") == (level, bool(missing))


def crowd(*threads, holder=None):
    """One second of threads, each a pool's name and its ms by kind. They run for the rest."""
    process = made_up.process(usage=Tally(), waits=Tally())
    usage, waits = process.view(Usage), process.view(Waits)
    usage.lifetime_ns = SECOND
    for tid, (pool, asleep_ms) in enumerate(threads, 100):
        for used in (usage, usage.by_pool[pool], usage.by_thread[str(tid)]):
            used.wall_ns += SECOND
            used.cpu_ns += SECOND - sum(asleep_ms.values()) * MS
        for kind, ms in asleep_ms.items():
            for asleep in (waits, waits.by_pool[pool], waits.by_thread[str(tid)]):
                asleep.time_ns[kind] += ms * MS
    mutex = waits.on["mutex"]["0x10"]
    mutex.cost_ns = waits.time_ns["mutex"]
    mutex.held_by = holder and {"pid": 100, "tid": holder, "comm": "app"}
    return process


@pytest.mark.parametrize(("pool", "level"), [("app", "warning"), ("billing", "critical")])
def test_busy_threads_do_not_hide_a_blocked_one(pool, level):
    busy = [("app", {})] * 8
    assert judged(crowd((pool, {"mutex": 900}), *busy)) == [("waits.lock", level)]
    assert judged(crowd(*[("app", {"mutex": 100})] * 9)) == [("waits.ok", "ok")]


def with_sleepers(process, holder, *tids):
    held_by = {"pid": 100, "tid": holder, "comm": "app"}
    sleeper = {"comm": "app", "kind": "mutex", "object": "0x10", "holder": held_by, "where": ""}
    process.view(Waits).asleep = [sleeper | {"tid": it, "length_ns": 10 * SECOND} for it in tids]
    return process


@pytest.mark.parametrize(
    ("holders_kind", "found"),
    [("idle", ("unclear", "info")), ("timer", ("waits.stuck", "critical"))],
)
def test_threads_that_wait_for_their_turn_at_accept_are_not_stuck(holders_kind, found):
    queue = [("app", {"mutex": 1000})] * 3
    process = crowd(("app", {holders_kind: 1000}), *queue, holder=100)
    first = made_up.report(with_sleepers(process, 100, 101, 102, 103), probes=["waits"]).verdicts[0]
    assert (first.id, first.level) == found
    assert "deadlock" not in first.summary


def test_turns_at_accept_are_told_from_a_contended_mutex_beside_an_acceptor():
    in_turns = [("app", {"mutex": 650, "idle": 250})] * 4
    contended = [("app", {"idle": 1000}), *[("app", {"mutex": 750})] * 4]
    assert judged(crowd(*in_turns, holder=101)) == [("unclear", "info")]
    assert judged(crowd(*contended, holder=101)) == [("waits.lock", "critical")]


def test_turns_at_accept_are_still_told_apart_in_a_sum_of_light_processes(monkeypatch):
    monkeypatch.setattr(fold, "MAX_PROCESSES", 0)

    def alarms(*threads):
        found = judged({pid: crowd(*threads, holder=101) for pid in range(100, 130)})
        return [it for it in found if it[1] != "info"]

    assert alarms(*[("app", {"mutex": 650, "idle": 250})] * 4) == []
    contended = [("acceptor", {"idle": 1000}), *[("app", {"mutex": 750})] * 4]
    assert alarms(*contended) == [("waits.lock", "critical")]


def test_a_thread_that_waits_for_itself_is_stuck_but_in_no_cycle():
    process = with_sleepers(crowd(("app", {"mutex": 1000}), holder=100), 100, 100)
    (found,) = made_up.report(process, probes=["waits"]).verdicts
    assert "is stuck. Thread 100 has not moved" in found.summary
    assert "which thread 100 (app) holds" in found.summary


@pytest.mark.parametrize(
    ("function", "named"), [("ext4_sync_file", True), ("balance_dirty_pages", False)]
)
def test_a_write_that_waits_for_its_own_sync_has_the_flag_named(function, named):
    process = waiting("file_write", 900)
    stack = (*made_up.stack("log"), Frame(function, "kernel"), cause_of("file_write"))
    process.tallies["waits"].stacks = Counter({stack: SECOND})
    (found,) = made_up.report(process, probes=["waits"]).verdicts
    assert ("O_SYNC" in found.remedies[0].text) == named


def test_a_quiet_server_is_not_judged_by_the_little_that_it_does():
    assert judged(waiting("file_read", 70, cpu_ms=5)) == [("waits.ok", "ok")]
    assert judged(waiting("file_read", 110, cpu_ms=5)) == [("waits.disk", "warning")]
    assert judged(waiting("file_read", 140, cpu_ms=5)) == [("waits.disk", "critical")]


def stuck(pid, holder, length_s=10):
    process = waiting("file_lock", 1000, on=f"/lock/{holder}")
    held_by = {"pid": holder, "tid": None, "comm": "app"}
    sleeper = {"tid": pid, "comm": "app", "kind": "file_lock", "object": f"/lock/{holder}"}
    process.view(Waits).asleep = [
        sleeper | {"length_ns": length_s * SECOND, "holder": held_by, "where": ""}
    ]
    return process


def test_processes_that_hold_each_others_file_locks_are_deadlocked():
    def summaries(processes):
        return [it.summary for it in made_up.report(processes, probes=["waits"]).verdicts]

    (cycle,) = summaries({1: stuck(1, 2), 2: stuck(2, 3), 3: stuck(3, 1), 4: stuck(4, 1)})
    assert "app (1) → app (2) → app (3) → app (1), with 1 more" in cycle
    (chain,) = summaries({1: stuck(1, 2), 2: stuck(2, 3)})
    assert "is stuck" in chain
    assert judged({1: stuck(1, 2, length_s=8)}) == [("waits.lock", "critical")]


def test_a_fault_that_two_probes_see_counts_once():
    process = waiting("fault_io", 400, cpu_ms=100)
    process.tallies["faults"] = made_up.faults(io=400 * MS)
    report = made_up.report(process, probes=["faults", "waits"])
    assert report.total["account"]["parts_ns"]["faults"] == 4 * SECOND
    assert [it.id for it in report.verdicts if it.level != "ok"] == ["faults.io"]


def test_what_was_not_measured_is_null_and_its_time_unknown():
    process = made_up.process(usage=made_up.usage(300 * MS))
    parts_ns = made_up.report(process, probes=["cpu"]).total["account"]["parts_ns"]
    assert (parts_ns["lock"], parts_ns["idle"], parts_ns["unknown"]) == (None, None, 7 * SECOND)


def test_redaction_covers_objects_peers_and_sleepers():
    peer = waiting("answer", 900, each_ms=300, on="10.0.0.7:5432")
    peer.view(Waits).peers["10.0.0.7:5432"].count = 3
    capture = made_up.capture({1: stuck(1, 2), 5: peer}, probes=["waits"])
    report = analyse(redact(capture))
    assert {it.id for it in report.verdicts} == {"waits.stuck", "waits.dependency"}
    for name in set(FORMATS) - set(BINARY_FORMATS):
        assert "10.0.0.7" not in render(report, name)
        assert "/lock/2" not in render(report, name)


@pytest.mark.parametrize("name", [*HOSTILE_NAMES, "$(reboot)", "a'; reboot; '"])
def test_a_path_stays_text(name):
    report = made_up.report(waiting("file_read", 900, on=f"/{name}"), probes=["waits"])
    assert f"fincore {shlex.quote('/' + name)}" in report.verdicts[0].action
    assert "<script>document.title" not in render(report, "html")
    assert "\x1b" not in render(report, "text") + render(report, "markdown")


@pytest.mark.parametrize(
    "inner", ["__lll_lock_wait", "libc.so.6+0x7ea44", "libpthread-2.31.so+0x1"]
)
def test_the_code_is_the_programs_with_or_without_the_c_librarys_symbols(inner):
    process = waiting("mutex", 900)
    stack = made_up.stack("checkout", "reserve", "pthread_mutex_lock", inner)
    process.tallies["waits"].stacks = Counter({(*stack, cause_of("mutex")): SECOND})
    (found,) = made_up.report(process, probes=["waits"]).verdicts
    assert found.where == (1, "pthread_mutex_lock ← reserve ← checkout")
    assert found.cause == ("lock", "/data/file", "reserve")


@pytest.mark.parametrize(
    ("kind", "busy_ms", "alarms"),
    [("send", 950, ["tcp.loss"]), ("answer", 300, ["waits.dependency", "tcp.loss"])],
)
def test_a_peer_is_not_blamed_for_a_path_that_loses_packets(kind, busy_ms, alarms):
    process = waiting(kind, 900, each_ms=300, on="192.0.2.2:80")
    process.tallies["waits"].counters["cost_ns"] = 900 * MS
    process.tallies["tcp"] = Tally(
        Counter(cost_ns=100 * MS, busy_ns=busy_ms * MS, count=20, sent=1000, episodes=5)
    )
    verdicts = made_up.report(process, probes=["tcp", "waits"]).verdicts
    assert [it.id for it in verdicts if it.reaches("warning")] == alarms


REDIS = "10.0.0.1:6379"


def asking(*waits_for, served=0):
    """A second, with a thread for each wait: its peer, its length in ms, and its function."""
    waits = Waits(Tally())
    waits.served = served
    for peer, each_ms, frame in waits_for:
        waits.time_ns["answer"] += 990 * MS
        waits.on["answer"][peer].cost_ns += 990 * MS
        waits.on["answer"][peer].latency.add(each_ms * MS, 990 // each_ms)
        waits.stacks[(*made_up.stack("main"), frame, cause_of("answer"))] += 990 * MS
    threads = len(waits_for)
    return made_up.process(
        waits=waits.tally, usage=made_up.usage(threads * 10 * MS, threads=threads)
    )


BLPOP = Frame("ListCommands.blpop", "python", "/site-packages/redis/commands/core.py")
UNKNOWN = Frame("ask")


@pytest.mark.parametrize(
    "frame",
    [
        BLPOP,
        Frame("Redis::brPop", "php"),
        Frame("Redis::Commands::Lists#blmove", "ruby", "/gems/redis/commands/lists.rb"),
        Frame("redis.clients.jedis.Jedis.blpop", "java", "Jedis.java"),
    ],
)
def test_a_blocking_pop_is_idle_unless_a_request_may_wait_for_it(frame):
    assert judged(asking((REDIS, 198, frame))) == [("waits.ok", "ok")]
    assert judged(asking((REDIS, 198, frame), served=5)) == [("unclear", "info")]


@pytest.mark.parametrize(
    ("peer", "each_ms", "served", "expected"),
    [
        (REDIS, 990, 0, ("unclear", "info")),
        (REDIS, 198, 0, ("waits.dependency", "critical")),
        (REDIS, 990, 1, ("waits.dependency", "critical")),
        ("10.0.0.1:5432", 990, 0, ("waits.dependency", "critical")),
    ],
)
def test_unknown_code_is_excused_only_for_long_waits_on_a_queue(peer, each_ms, served, expected):
    assert judged(asking((peer, each_ms, UNKNOWN), served=served)) == [expected]


@pytest.mark.parametrize("peer", [REDIS, "10.0.0.1:5432"])
@pytest.mark.parametrize(("each_ms", "level"), [(198, "critical"), (2, "info")])
def test_a_long_poll_neither_hides_other_requests_nor_makes_them_slow(peer, each_ms, level):
    both = asking((REDIS, 990, BLPOP), (peer, each_ms, UNKNOWN))
    (found,) = made_up.report(both, probes=["waits"]).verdicts

    assert (found.id, found.level, found.cause.function) == ("waits.dependency", level, "ask")
    assert peer in found.summary


@pytest.mark.parametrize(
    ("function", "doubted"),
    [
        ("net/http.(*http2ClientConn).roundTrip", {"peers"}),
        ("java.lang.VirtualThread.run", {"locks", "disk", "peers"}),
        ("net/http.(*persistConn).roundTrip", set()),
    ],
)
def test_code_whose_waits_cannot_be_seen_leaves_them_in_doubt(function, doubted):
    process = waiting("answer", 20, each_ms=1, on="10.0.0.7:443")
    waits = process.view(Waits)
    waits.peers["10.0.0.7:443"].count = 20
    waits.stacks[(*made_up.stack("main", function), cause_of("answer"))] = MS
    report = made_up.report(process, probes=["waits"])
    assert {"locks", "disk", "peers"} - set(report.ruled_out) == doubted
    assert [it.id for it in report.verdicts] == ["unclear" if doubted else "waits.ok"]
