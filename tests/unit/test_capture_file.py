"""What is written is read back the same, in bounded memory, and harms no other file."""

import copy
import gzip
import os
import stat
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mitrace.errors import FileError
from mitrace.model.capture import Capture, Ending, Interval, Process, ProcessKey
from mitrace.model.histogram import Histogram
from mitrace.model.stacks import FRAME_KINDS, Frame
from mitrace.model.tally import Tally
from mitrace.store import encode, limits
from mitrace.store.writer import CaptureWriter, save_capture
from mitrace.units import MS, SECOND

from tests.support import made_up
from tests.support.captures import loaded, records, report_of, rising, saved

names = st.text(max_size=6)
frames = st.builds(
    Frame, names, st.sampled_from(FRAME_KINDS), names, st.integers(0, 9), st.booleans()
)
amounts = st.integers(0, 2**64 - 1)


def few(keys, values):
    return st.dictionaries(keys, values, max_size=2)


@st.composite
def tallies(draw, depth=1):
    tally = Tally(Counter(draw(few(names.map("c{}".format), st.integers(-(2**63), 2**63)))))
    histograms = st.builds(Histogram, few(st.integers(0, 1919), amounts), amounts)
    tally.histograms.update(draw(few(names, histograms)))
    tally.stacks.update(draw(few(st.lists(frames, min_size=1, max_size=3).map(tuple), amounts)))
    tally.facts = draw(few(names, st.none() | st.booleans() | names | st.floats(0, 1)))
    for table, rows in draw(few(names, few(names, tallies(0)))).items() if depth else ():
        tally.tables[table].update(rows)
    return tally


@settings(max_examples=30, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(tallies(), max_size=3), names)
def test_any_probes_tallies_come_back_equal(tmp_path, made, name):
    capture = Capture(made_up.header(), [], Ending("exit", None, [made_up.companion(name)]))
    for second, tally in enumerate(made):
        interval = Interval(second * SECOND, SECOND, notes=[name], dropped=Counter({name: 1}))
        interval.processes[ProcessKey(0, 0, name)] = Process(name, {"later": tally})
        interval.system["later"], interval.paused_ns["later"] = tally, 5
        capture.intervals.append(interval)
    save_capture(capture, tmp_path / "a", force=True)
    assert loaded(tmp_path / "a") == capture


def with_new_stacks(seconds, each):
    def process(second):
        tally = made_up.faults(anon=MS)
        tally.stacks.update(
            {made_up.stack("main", f"f{second}_{n}", "[anon]"): n + 1 for n in range(each)}
        )
        return made_up.process(faults=tally)

    intervals = [made_up.interval(second, process(second)) for second in range(seconds)]
    return Capture(made_up.header(), intervals, Ending("duration"))


def test_a_stack_is_spelled_out_once(tmp_path):
    content = gzip.decompress(saved(rising(), tmp_path / "a").read_bytes())
    assert content.count(b'"work"') == 1


def test_a_full_table_of_stacks_starts_anew_and_loses_none(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STACK_TABLE_BYTES", 5000)
    capture = with_new_stacks(seconds=12, each=10)
    path = saved(capture, tmp_path / "a")
    assert sum("reset" in line.get("interval", {}) for line in records(path)) == 6
    assert loaded(path) == capture


def test_an_interval_too_large_for_a_line_is_summed_rather_than_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 20_000)
    capture = with_new_stacks(seconds=2, each=2000)
    crowd = {pid: made_up.process(faults=made_up.faults(anon=pid)) for pid in range(1, 200)}
    capture.intervals.append(made_up.interval(2, crowd))
    before = copy.deepcopy(capture)

    def totals(it):
        made = [p.tallies["faults"] for i in it.intervals for p in i.processes.values()]
        return sum(t.counters["total_ns"] for t in made), sum(sum(t.stacks.values()) for t in made)

    path = saved(capture, tmp_path / "a")
    assert loaded(path) == capture != before
    assert totals(capture) == totals(before)
    assert encode.CONDENSED in report_of(path)["quality"]["notes"]


@pytest.mark.parametrize("exists", [False, True])
def test_a_capture_is_private(tmp_path, exists):
    path = tmp_path / "a"
    if exists:
        path.touch(0o666)
    save_capture(rising(), path, force=exists)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert os.listdir(tmp_path) == ["a"]


def test_until_a_capture_begins_nothing_is_left_or_destroyed(tmp_path):
    (tmp_path / "old").write_text("evidence")
    with pytest.raises(FileError, match="--force"):
        CaptureWriter(tmp_path / "old")
    with CaptureWriter(tmp_path / "old", force=True), CaptureWriter(tmp_path / "new"):
        pass
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old": "evidence"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("link", "link"), ("dangling", "link"), (".", "directory"), ("no/a", "No such file")],
)
def test_force_replaces_only_a_plain_file(tmp_path, name, cause):
    (tmp_path / "old").write_text("evidence")
    (tmp_path / "link").symlink_to("old")
    (tmp_path / "dangling").symlink_to("absent")
    with pytest.raises(FileError, match=cause):
        CaptureWriter(tmp_path / name, force=True)
    assert sorted(os.listdir(tmp_path)) == ["dangling", "link", "old"]


def test_a_pipe_is_written_to_and_its_closing_ends_only_the_saving(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    far_end = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    failures = []
    with CaptureWriter(tmp_path / "pipe") as writer:
        capture = writer.record(rising(), failures.append)
        assert b"mitrace-capture" in gzip.decompress(os.read(far_end, 4096))
        os.close(far_end)
        assert len(list(capture.intervals)) == 4
    assert failures == [writer.failure]
    assert (tmp_path / "pipe").is_fifo()
