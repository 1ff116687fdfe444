"""The flight recorder on made-up seconds. SECONDS has the letters, and `s` is SIGUSR1."""

import errno
import os
import resource
import shutil
import signal
import threading
from argparse import ArgumentTypeError
from concurrent.futures import wait
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
from mitrace.cli.main import main
from mitrace.cli.watch import size_bytes
from mitrace.host.processes import ProcessStat
from mitrace.host.target import Target
from mitrace.model.capture import Capture, Ending
from mitrace.probes import PROBES
from mitrace.store.background import Background
from mitrace.units import MS, SECOND

from tests.support import made_up, served
from tests.support.captures import loaded, report_of, rising, saved
from tests.support.waiting import wait_until

SECONDS = {
    ".": made_up.process(faults=made_up.faults(anon=MS)),
    "!": made_up.process(faults=made_up.faults(compaction=400 * MS)),
    "#": made_up.process(faults=made_up.faults(1, compaction=2500 * MS)),
    "d": made_up.process(faults=made_up.faults(io=400 * MS), usage=made_up.usage(600 * MS)),
    "o": {200: made_up.process("other", faults=made_up.faults(compaction=400 * MS))},
    "?": {},
    "q": served.second((100, served.QUICK)),
    "l": served.second((90, served.QUICK), (10, served.QUICK | {served.LOCK: 300})),
    "p": served.second((90, served.QUICK), (10, {served.QUERY: 300})),
}


def process(pid=100, comm="app", birth=1):
    return Target("pid", f"{comm} ({pid})", roots=[ProcessStat(pid, comm, 1, birth, False, False)])


APP, UNIT = process(), Target("unit", "app")


class Prompt(Background):
    """A disk that keeps up with made-up seconds."""

    def submit(self, job):
        future = super().submit(job)
        wait([future])
        return future


def play(folder, story, target=APP, hooks=None, expect=0, host=None, disk=Prompt, **options):
    """Returns the log. Any other letter is a calm second before which its hook is called."""
    log = []
    hooks = {"s": lambda: signal.raise_signal(signal.SIGUSR1)} | (hooks or {})

    def intervals():
        for second, letter in enumerate(story):
            hooks.get(letter, lambda: None)()
            yield made_up.interval(second, SECONDS.get(letter, SECONDS["."]))

    header = replace(made_up.header(host=host), target={"kind": target.kind, "name": target.name})
    header.probes = list(PROBES) if "q" in story else header.probes

    def session(_, options):
        header.options |= {"slow_ns": options.slow_ns, "ignore": list(options.ignore)}
        return nullcontext(SimpleNamespace(capture=Capture(header, intervals(), Ending("signal"))))

    options = {"pid": 100, "before": 20, "after": 5, "cooldown": 60, "max_disk": "1M"} | options
    words = [f"--{flag.replace('_', '-')}={it}" for flag, it in options.items() if it is not None]
    handler = signal.getsignal(signal.SIGUSR1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mitrace.cli.flags.target", lambda _: target)
        patch.setattr("mitrace.cli.watch.Session", session)
        patch.setattr("mitrace.cli.watch.announce", lambda _: None)
        patch.setattr("mitrace.cli.watch.say", log.append)
        patch.setattr("mitrace.cli.watch.MIN_DISK_BYTES", 0)
        patch.setattr("mitrace.watch.saver.Background", disk)
        exit_code = main(["watch", f"--output-dir={folder}", *words])
    signal.signal(signal.SIGUSR1, handler)
    assert exit_code == expect, log
    return log


@contextmanager
def filling_disk():
    """Hooks after which a file can have no byte (`0`), a few intervals (`2`) or any size (`8`)."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def allow(size):
        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))

    try:
        yield {"0": allow(0), "2": allow(2000), "8": allow(usual[0])}
    finally:
        allow(usual[0])()


def fail_once(monkeypatch, name, number):
    def fail(*_, **__):
        monkeypatch.setattr(os, name, real)
        raise OSError(number, os.strerror(number))

    real = getattr(os, name)
    monkeypatch.setattr(os, name, fail)


def spans(folder):
    """Each capture's first and last second. All must be whole."""
    captures = [loaded(path) for path in sorted(folder.glob("*.*"))]
    assert all(capture.ending.reason for capture in captures)
    seconds = [[(it.start_ns - made_up.START_NS) // SECOND for it in c.intervals] for c in captures]
    assert all(it == list(range(it[0], it[-1] + 1)) for it in seconds)
    return [(it[0], it[-1]) for it in seconds]


@pytest.mark.parametrize("story", ["." * 100, "." * 20 + "?" * 40 + "." * 20])
def test_health_or_a_restart_leaves_nothing(tmp_path, story):
    assert play(tmp_path, story) == spans(tmp_path) == []


def test_an_incident_leaves_one_capture_of_before_and_after_and_one_line(tmp_path):
    (line,) = play(tmp_path, "." * 100 + "!" * 6 + "." * 100)
    (path,) = tmp_path.glob("*.*")
    assert path.name == "app_20260105T031351Z_thp.compaction.mitrace"
    assert line.startswith(f"Saved {path}. At 2026-01-05T03:13:51Z, warning thp.compaction: ")
    assert spans(tmp_path) == [(72, 106)]
    assert main(["verify", str(path)]) == 0


def test_slow_requests_are_an_incident_whose_latency_is_held_against_the_baseline(tmp_path):
    (line,) = play(tmp_path, "q" * 60 + "l" * 12)
    (path,) = tmp_path.glob("*.*")
    assert path.name.endswith("_waits.lock.mitrace")
    assert "Regressed: shop's " in line
    assert "time of requests went from 7.0" in line
    assert f"growth is waiting for the lock on {served.FILE}, in reserve" in line


@pytest.mark.parametrize("norm", [{"slow": "1s"}, {"ignore": ":8080"}, {"ignore": served.PEER}])
def test_what_is_normal_for_the_service_is_no_incident(tmp_path, norm):
    assert play(tmp_path / "told", "q" * 10 + "p" * 10, **norm) == []
    assert len(play(tmp_path / "untold", "q" * 10 + "p" * 10)) == 1


def test_a_saved_capture_is_judged_by_the_same_norms(tmp_path):
    play(tmp_path, "q" * 12, slow="5ms")
    (path,) = tmp_path.glob("*.*")
    report = report_of(path)
    assert report["total"]["requests"]["slow_ns"] == 5 * MS
    assert report["verdicts"][0]["level"] == "warning"
    assert path.name.endswith(f"_{report['verdicts'][0]['id']}.mitrace")


def test_an_incident_says_what_differs_from_the_healthy_baseline(tmp_path):
    (line,) = play(tmp_path, "." * 100 + "!" * 6)
    (path,) = tmp_path.glob("*.*")
    baseline = tmp_path / "baseline/app.mitrace"
    note = report_of(path)["quality"]["notes"][0]
    assert note.startswith("Against the healthy 30.0 s from 2026-01-05T03:12:09Z")
    assert "Regressed: app's" in note
    assert line.endswith(f"{note} The baseline is in {baseline}.")
    assert spans(baseline.parent) == [(0, 29)]
    assert main(["compare", str(baseline), str(path), "--fail-on", "info"]) == 1


@pytest.mark.parametrize(
    ("story", "on", "span"),
    [
        ("." * 40 + "!" * 5 + "." * 70, "critical", (50, 79)),
        ("." * 20 + "?" * 5 + "." * 60, "warning", (25, 54)),
        ("." * 260, "warning", (200, 229)),
        ("." * 240, "warning", (0, 29)),
        ("." * 40, "warning", None),
    ],
    ids=["a warning", "a restart", "renewed", "not yet proven", "too soon"],
)
def test_the_baseline_is_a_recent_time_of_proven_health(tmp_path, monkeypatch, story, on, span):
    monkeypatch.setattr("mitrace.watch.healthy.RENEW_AFTER_NS", 200 * SECOND)
    play(tmp_path, story + "s", on=on)
    assert spans(tmp_path / "baseline") == [span] * bool(span)


def test_a_target_that_was_down_has_not_improved(tmp_path):
    (line,) = play(tmp_path, "." * 60 + "?" * 20 + "s")
    assert "Against the healthy 30.0 s" in line
    assert "Improved" not in line


def test_a_baseline_that_cannot_be_saved_is_still_compared_with(tmp_path):
    (tmp_path / "baseline").touch()
    (line,) = play(tmp_path, "." * 100 + "!" * 6)
    assert "Regressed" in line
    assert "The baseline is in" not in line


def test_the_calm_does_not_dilute_the_verdict_away(tmp_path):
    play(tmp_path, "." * 300 + "!!" + "." * 10, before=290)
    (path,) = tmp_path.glob("*.*")
    (verdict,) = report_of(path)["verdicts"]
    assert (verdict["id"], verdict["level"]) == ("thp.compaction", "warning")
    assert verdict["summary"].startswith("In the 10.0 s from 03:17:01 UTC: ")
    assert main(["report", str(path), "--to", "200", "--fail-on", "info"]) == 0


@pytest.mark.parametrize(("stalled_s", "captures"), [(3, 0), (10, 1)])
def test_on_sets_the_level(tmp_path, stalled_s, captures):
    assert len(play(tmp_path, "." * 20 + "!" * stalled_s + "." * 20, on="critical")) == captures


def test_the_cooldown_holds_for_verdicts_but_not_for_the_signal(tmp_path):
    play(tmp_path, "!" * 30 + "s" + "!" * 80, before=0)
    assert spans(tmp_path) == [(0, 14), (21, 35), (88, 102)]


def test_a_signal_lengthens_the_capture_under_way(tmp_path):
    play(tmp_path, "s..s" + "." * 20)
    assert spans(tmp_path) == [(0, 8)]


@pytest.mark.parametrize("story", ["....s.", "...!!!"])
def test_stopping_saves_what_is_under_way_or_has_just_begun(tmp_path, story):
    play(tmp_path, story)
    assert spans(tmp_path) == [(0, 5)]


def test_memory_bounds_the_time_before(tmp_path, monkeypatch):
    monkeypatch.setattr("mitrace.watch.recorder.MAX_BACKLOG_BYTES", 4000)
    play(tmp_path, "." * 100 + "s", before=100)
    ((first, last),) = spans(tmp_path)
    assert 80 < first < last == 100


def test_only_its_own_oldest_captures_are_deleted(tmp_path):
    play(tmp_path, "s", target=process(7, "database"))
    play(tmp_path, "s")
    earlier_run = tmp_path / "app_20260105T031210Z_signal.mitrace"
    shutil.copy(earlier_run, tmp_path / "keep.mitrace")
    saved(rising(), tmp_path / "app_20200101T000000Z_signal.mitrace")
    (tmp_path / "app_20200102T000000Z_signal.mitrace").write_text("notes")
    (tmp_path / "app_20200103T000000Z_signal.mitrace").symlink_to("keep.mitrace")
    strangers = set(tmp_path.iterdir()) - {earlier_run}

    def within_cap():
        assert sum(it.stat().st_size for it in set(tmp_path.iterdir()) - strangers) <= 20_000

    log = play(tmp_path, "cccccccccs" * 8, max_disk=20_000, before=0, hooks={"c": within_cap})
    own = sorted(set(tmp_path.iterdir()) - strangers)
    deleted = [line for line in log if line.startswith("Deleted ")]
    log = [line for line in log if line not in deleted]
    assert deleted[0] == f"Deleted {earlier_run}, to keep within --max-disk."
    assert len(deleted) == 1 + len(log) - len(own)
    assert strangers < set(tmp_path.iterdir())
    assert 2 <= len(own) < len(log)
    assert all(str(path) in line for path, line in zip(own, log[-len(own) :]))


def test_a_capture_larger_than_the_cap_ends_early_but_whole(tmp_path):
    (line,) = play(tmp_path, "." * 50 + "s" + "." * 100, max_disk=10_000, after=100)
    ((first, last),) = spans(tmp_path)
    assert "--max-disk" in line
    assert first < 50 < last
    assert next(tmp_path.iterdir()).stat().st_size <= 10_000


def test_two_captures_in_one_second_do_not_collide(tmp_path):
    play(tmp_path, "s")
    play(tmp_path, "s")
    assert len(os.listdir(tmp_path)) == 2


CROWDING = {"story": "cccccccccs" * 8, "max_disk": 20_000, "before": 0}
LONG = "x" * 80


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"target": process(7, "java")}, {"target": process(8, "java")}),
        ({"target": process(7, birth=1)}, {"target": process(7, birth=2)}),
        ({"target": Target("unit", "a.b")}, {"target": Target("unit", "a-b")}),
        ({"target": Target("cgroup", f"a/{LONG}")}, {"target": Target("cgroup", f"b/{LONG}")}),
        ({"target": UNIT}, {"target": Target("comm", "app")}),
        ({"target": UNIT}, {"target": UNIT, "host": {"hostname": "web-2"}}),
        ({"target": Target("command", "java", command=["java"])},) * 2,
    ],
    ids=["name", "reused PID", "punctuation", "shortened", "kind", "host", "command"],
)
def test_a_namesakes_capture_and_baseline_stay(tmp_path, first, second):
    play(tmp_path, "." * 60 + "s", **first)
    theirs = {path: path.read_bytes() for path in tmp_path.rglob("*.mitrace")}
    play(tmp_path, **CROWDING, **second)
    play(tmp_path, "." * 25 + "?" + "." * 60 + "s", **second)
    assert len(theirs) == len(os.listdir(tmp_path / "baseline")) == 2
    assert {path: path.read_bytes() for path in theirs} == theirs


@pytest.mark.parametrize(
    ("targets", "options"),
    [
        *(([Target(kind, "app")] * 2, {}) for kind in ("unit", "cgroup", "comm")),
        ([process(7), process(8)], {"pid": None, "port": 80}),
        ([process(7), process(8)], {"pid": "/run/app.pid"}),
    ],
    ids=["unit", "cgroup", "comm", "port", "PID file"],
)
def test_a_restarted_watch_keeps_within_the_cap_and_to_one_baseline(tmp_path, targets, options):
    for target in targets:
        play(tmp_path, "." * 60 + "s", target=target, **options)
        play(tmp_path, **CROWDING, target=target, **options)
        assert sum(path.stat().st_size for path in tmp_path.glob("*.*")) <= 20_000
    assert os.listdir(tmp_path / "baseline") == ["app.mitrace"]


def test_what_a_peer_is_still_writing_stays_and_what_a_dead_one_left_goes(tmp_path):
    def peer():
        (partial,) = tmp_path.iterdir()
        left = shutil.copy(partial, tmp_path / "app_20200101T000000Z_signal.mitrace.partial")
        play(tmp_path, **CROWDING, target=UNIT)
        assert (partial.exists(), left.exists()) == (True, False)

    (line,) = play(tmp_path, "s.p......", target=UNIT, hooks={"p": peer})
    assert line.startswith("Saved ")


@pytest.mark.parametrize("full", "02")
@pytest.mark.parametrize("then", ["...8" + "." * 40, "." * 90 + "8"], ids=["soon", "at exit"])
def test_a_save_that_failed_is_made_when_there_is_room(tmp_path, full, then):
    with filling_disk() as hooks:
        failed, whole = play(tmp_path, "." * 30 + full + "s" + then, hooks=hooks)
    assert "File too large. It waits in memory" in failed
    assert whole.startswith("Saved ")
    assert spans(tmp_path) == [(2, 36)]


def test_incidents_wait_in_turn_and_memory_bounds_them(tmp_path, monkeypatch):
    monkeypatch.setattr("mitrace.watch.saver.MAX_WAITING_BYTES", 20_000)
    with filling_disk() as hooks:
        log = play(tmp_path, "0" + ".........s" * 9 + "8", hooks=hooks, before=0, expect=4)
    assert spans(tmp_path)[:2] == [(1, 15), (11, 25)]
    assert len(spans(tmp_path)) + sum("too many wait in memory" in line for line in log) == 9
    assert len(spans(tmp_path)) < 9


@pytest.mark.parametrize(("full", "said", "files"), [("0", "Could not", 0), ("2", "cut short", 1)])
def test_the_exit_code_says_that_evidence_was_lost(tmp_path, full, said, files):
    with filling_disk() as hooks:
        log = play(tmp_path, "." * 30 + full + "s" + "." * 20, hooks=hooks, expect=4)
    assert said in log[-1]
    assert [report_of(it)["quality"]["cut_short"] for it in tmp_path.iterdir()] == [True] * files


@pytest.mark.parametrize(
    ("call", "number"), [("write", errno.EIO), ("fsync", errno.ENOSPC), ("replace", errno.ENOSPC)]
)
def test_a_file_that_failed_is_written_anew(tmp_path, monkeypatch, call, number):
    hooks = {"f": lambda: fail_once(monkeypatch, call, number)}
    failed, _ = play(tmp_path, "..s.f" + "." * 20, hooks=hooks)
    assert os.strerror(number) in failed
    assert spans(tmp_path) == [(0, 7)]


def test_a_file_too_large_to_write_anew_stays_beside_its_rest(tmp_path, monkeypatch):
    monkeypatch.setattr("mitrace.watch.draft.MAX_COPY_BYTES", 100)
    hooks = {"f": lambda: fail_once(monkeypatch, "write", errno.EIO)}
    play(tmp_path, "..s.f" + "." * 20, hooks=hooks, expect=4)
    assert sorted(len(loaded(path).intervals) for path in tmp_path.iterdir()) == [4, 4]


def test_a_capture_that_is_deleted_while_it_is_written_is_written_anew(tmp_path):
    play(tmp_path / "a", "..s.r" + "." * 20, hooks={"r": lambda: shutil.rmtree(tmp_path / "a")})
    assert spans(tmp_path / "a") == [(0, 7)]


def test_a_disk_that_is_full_at_the_start_gets_a_warning(tmp_path):
    with filling_disk() as hooks:
        hooks["0"]()
        (line,) = play(tmp_path, "8.", hooks=hooks)
    assert f"the disk of {tmp_path} is full" in line


def test_a_disk_that_hangs_does_not_hold_up_the_trace(tmp_path, monkeypatch):
    hung, thawed, real = threading.Event(), threading.Event(), os.fsync

    def hang(descriptor):
        hung.set()
        thawed.wait()
        real(descriptor)

    def lose_patience():
        hung.wait()
        monkeypatch.setattr("mitrace.store.background.PATIENCE_S", 0)

    monkeypatch.setattr(os, "fsync", hang)
    threads = threading.active_count()
    try:
        hooks = {"w": lose_patience}
        log = play(tmp_path, "sw..", hooks=hooks, after=0, disk=Background, expect=4)
    finally:
        thawed.set()
    wait_until(lambda: threading.active_count() <= threads)
    assert "its disk does not answer. It waits in memory" in log[0]
    assert log[1].startswith("Could not save a capture")


@pytest.mark.parametrize(
    ("later", "said"),
    [("#", "critical thp.compaction"), ("dd", "warning faults."), ("oo", "other")],
    ids=["graver", "another verdict", "another program"],
)
def test_news_gets_through_the_cooldown(tmp_path, later, said):
    mild, second = play(tmp_path, "." * 20 + "!!" + "." * 20 + later + "." * 20)
    assert "warning thp.compaction" in mild
    assert said in second
    assert len(spans(tmp_path)) == 2


def test_a_lasting_verdict_does_not_hide_a_milder_one(tmp_path, monkeypatch):
    monkeypatch.setitem(SECONDS, "b", {100: SECONDS["!"], 200: replace(SECONDS["d"], comm="db")})
    first, second = play(tmp_path, "!" * 30 + "bb" + "!" * 20, after=12)
    assert ("thp.compaction" in first, "faults.io" in second) == (True, True)


def test_an_incident_that_grows_and_lasts_leaves_one_capture(tmp_path):
    assert len(play(tmp_path, "." * 20 + "!" * 90 + "." * 20, after=30)) == 1


def test_the_signal_starts_no_cooldown_for_a_verdict(tmp_path):
    assert len(play(tmp_path, "s" + "." * 20 + "!!" + "." * 20)) == 2


def test_a_graver_verdict_takes_over_the_capture_under_way(tmp_path):
    (line,) = play(tmp_path, "." * 20 + "dd" + "." * 9 + "#" + "." * 60, after=30)
    (path,) = tmp_path.iterdir()
    assert line.index("warning faults.") < line.index("critical thp.compaction")
    assert path.name.endswith("_thp.compaction.mitrace")
    assert spans(tmp_path) == [(0, 63)]


def test_a_folder_that_was_removed_is_made_again(tmp_path):
    folder = tmp_path / "a" / "b"
    play(folder, "rs", hooks={"r": folder.rmdir})
    assert spans(folder) == [(0, 1)]


def test_a_folder_that_cannot_be_written_fails_before_tracing(tmp_path, capfd):
    (tmp_path / "file").touch()
    assert main(["watch", "--output-dir", str(tmp_path / "file"), "--", "true"]) == 4
    assert "not a folder" in capfd.readouterr().err


def test_sizes_are_read_as_people_type_them():
    assert {size_bytes(text) for text in ("1572864", "1536k", "1.5M", "1.5 MiB", "1.5mb")} == {
        3 << 19
    }
    for text in ("500", "-1G", "lots", ""):
        with pytest.raises(ArgumentTypeError):
            size_bytes(text)


def test_a_signal_during_a_capture_is_told_of_once(tmp_path):
    log = play(tmp_path, "..........##########.s.s..........", after=20)
    (saved,) = [it for it in log if "Saved" in it]
    assert saved.count("SIGUSR1 came.") == 1
    assert saved.count("At ") > 1
