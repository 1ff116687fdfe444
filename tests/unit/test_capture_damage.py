"""Captures that were cut, changed, packed again or made up, through `report` and `verify`."""

import copy
import gzip
import json
import os
import tracemalloc
from codecs import BOM_UTF8
from contextlib import suppress

import pytest
from mitrace.cli.main import main
from mitrace.errors import FileError
from mitrace.store.encode import VERSION
from mitrace.store.reader import open_reader

from tests.support.captures import records, report_of, rising, saved, sealed
from tests.support.cli import mitrace


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return saved(rising(seconds=2), tmp_path_factory.mktemp("whole") / "a.mitrace")


@pytest.fixture
def holding():
    """Gives the path of a file with this content. It is in memory, as there are thousands."""
    descriptor = os.memfd_create("capture")

    def hold(content):
        os.ftruncate(descriptor, 0)
        os.pwrite(descriptor, content, 0)
        return f"/proc/self/fd/{descriptor}"

    yield hold
    os.close(descriptor)


def verifies(path):
    with suppress(FileError), open_reader(path) as reader:
        list(reader.capture.intervals)
        return reader.sha256 is not None
    return False


@pytest.mark.parametrize("form", [bytes, gzip.decompress, gzip.compress])
def test_a_cut_at_any_byte_leaves_true_figures_and_fails_verify(whole, holding, form):
    content, counts = form(whole.read_bytes()), []
    for length in range(len(content)):
        path = holding(content[:length])
        assert not verifies(path)
        try:
            report = report_of(path)
        except FileError as error:
            assert not counts, "a longer prefix must not read worse"
            assert ("cut short" if length else "empty") in str(error)
            continue
        assert report["quality"]["cut_short"]
        counts.append(report["total"]["faults"]["count"])
    assert counts == sorted(counts)
    assert set(counts) == {0, 1007, 3014}
    assert verifies(holding(content))


def test_any_changed_byte_of_content_fails_verify(whole, holding):
    content = gzip.decompress(whole.read_bytes())
    for at, byte in enumerate(content):
        assert not verifies(holding(content[:at] + bytes([byte ^ 1]) + content[at + 1 :]))


def test_a_changed_packed_byte_never_gives_a_wrong_figure(whole, holding):
    packed, truth = whole.read_bytes(), report_of(whole)
    for at, byte in enumerate(packed):
        with suppress(FileError):
            report = report_of(holding(packed[:at] + bytes([byte ^ 4]) + packed[at + 1 :]))
            if report != truth:  # it is the same if only gzip's own time stamp changed
                assert report["quality"]["cut_short"]
                assert report["total"]["faults"]["count"] in (0, 1007, 3014)


FORMS = {
    "unpacked": gzip.decompress,
    "one member": lambda packed: gzip.compress(gzip.decompress(packed), 1),
    "packed twice": gzip.compress,
    "through Notepad": lambda packed: BOM_UTF8 + gzip.decompress(packed).replace(b"\n", b"\r\n"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_packing_is_no_part_of_a_captures_meaning(whole, holding, form):
    path = holding(form(whole.read_bytes()))
    assert report_of(path) == report_of(whole)
    assert verifies(path)


def test_a_capture_can_be_piped_in(whole):
    piped = {"input": whole.read_bytes(), "text": False}
    assert json.loads(mitrace("report", "-", "--json", **piped).stdout) == report_of(whole)
    assert b"whole and unaltered: 2 intervals" in mitrace("verify", "-", **piped).stdout


@pytest.mark.parametrize(
    ("change", "finding", "report_exit"),
    [
        (lambda text: text[:-100], "cut short after 2 intervals", 0),
        (lambda text: text[:50], "cut short before the end of its header", 4),
        (lambda text: text.replace(b"2000", b"2001"), "does not match its SHA-256", 4),
        (lambda text: text + text, "more after its SHA-256", 4),
        (lambda text: text.replace(b'{"ending"', b"\0\0"), "head -n 3 | mitrace report -", 4),
    ],
)
def test_verify_names_the_damage(whole, holding, capfd, change, finding, report_exit):
    path = holding(change(gzip.decompress(whole.read_bytes())))
    assert main(["verify", path]) == 1
    assert finding in capfd.readouterr().out
    assert main(["report", path]) == report_exit
    assert ("cut short" in capfd.readouterr().out) == (report_exit == 0)


@pytest.mark.parametrize("command", ["report", "verify"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (gzip.compress(b"", mtime=0), "is empty"),
        (b"\x7fELF" + bytes(200), "not a mitrace capture"),
        (gzip.compress(b'{"some": "log"}\n', mtime=0), "not a mitrace capture"),
        (b'{\n  "schema": 1\n}\n', "a report in JSON"),
        (b"PERFILE2", "perf.data"),
        (b'{"format":"mitrace-capture","version":%d}\n' % (VERSION + 1), "needs a newer mitrace"),
    ],
)
def test_what_is_no_capture_of_ours_is_named(holding, capfd, command, content, message):
    assert main([command, holding(content)]) == 4
    assert message in capfd.readouterr().err


def test_a_missing_file_is_named(tmp_path, capfd):
    assert main(["report", str(tmp_path / "absent")]) == 4
    assert "absent: No such file" in capfd.readouterr().err


def layered(content, layers):
    return layered(gzip.compress(content), layers - 1) if layers else content


def padded_intervals():
    start = b'{"interval":{"start_ns":%d,"duration_ns":1}}'
    padding = gzip.compress(b" " * (1 << 20) + b"\n")
    return b"".join(gzip.compress(start % n) + padding for n in range(2000))


BOMBS = {
    "line of more than 16 MiB": lambda: gzip.compress(b"a" * (1 << 20)) * 2000,
    "150,000 objects": lambda: gzip.compress(b"[" + b"{}," * 4_000_000 + b"0]\n"),
    "2,000,000 values": lambda: gzip.compress(b"[" + b"[]," * 4_000_000 + b"0]\n"),
    "nested more than 16": lambda: gzip.compress(b"[" * 500_000 + b"\n"),
    "250 times its size": padded_intervals,
}


@pytest.mark.parametrize(("limit", "bomb"), BOMBS.items(), ids=BOMBS)
def test_past_a_limit_refusal_is_small_in_memory(whole, holding, limit, bomb):
    header = gzip.decompress(whole.read_bytes()).splitlines(keepends=True)[0]
    path = holding(gzip.compress(header) + bomb())
    tracemalloc.start()
    try:
        with pytest.raises(FileError, match=limit):
            report_of(path)
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()


def test_layers_of_gzip_are_limited(whole, holding):
    assert verifies(holding(layered(whole.read_bytes(), 3)))
    with pytest.raises(FileError, match="layers of gzip"):
        report_of(holding(layered(whole.read_bytes(), 4)))


def places(node, path=()):
    members = node.items() if isinstance(node, dict) else enumerate(node)
    for key, member in members:
        yield (*path, key)
        if isinstance(member, (dict, list)):
            yield from places(member, (*path, key))


def with_value(lines, place, value):
    node = lines = copy.deepcopy(lines)
    for key in place[:-1]:
        node = node[key]
    node[place[-1]] = value
    return sealed(lines)


@pytest.mark.parametrize("value", [None, "x", -1, 0, 0.5, 2**64 - 1, 10**400, [[]], {"a": {}}])
def test_no_value_in_any_place_gives_a_traceback(tmp_path, holding, capfd, value):
    lines = records(saved(rising(seconds=1), tmp_path / "a"))
    del lines[1]["interval"]["processes"][1]
    exit_codes = {
        main(["report", holding(with_value(lines, place, value)), "--json", "--redact"])
        for place in places(lines)
    }
    assert {4} <= exit_codes <= {0, 4}


TALLY = (1, "interval", "processes", 0, "tallies", "faults")


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ((0, "header", "probes"), ["disk"]),
        ((0, "header", "host", "cpus"), float("nan")),
        ((0, "header", "host", "cpus"), json.loads("[" * 20 + "]" * 20)),
        ((0, "histogram", "bucket_bits"), 4),
        ((1, "interval", "start_ns"), 10**30),
        ((2, "interval", "start_ns"), 5),
        ((1, "interval", "duration_ns"), 0),
        ((1, "interval", "stacks", 0), []),
        ((*TALLY, "counters", "count"), -5),
        ((*TALLY, "counters", "total_ns"), "9"),
        ((*TALLY, "histograms", "latency", "buckets"), [10**9]),
        ((*TALLY, "histograms", "latency", "counts"), [1, 2]),
        ((*TALLY, "stacks"), [-1]),
        ((*TALLY, "stacks"), [99]),
        ((3, "ending", "command"), {}),
    ],
)
def test_an_absurd_value_is_refused_though_the_seal_matches(whole, holding, place, value):
    assert main(["report", holding(sealed(records(whole)))]) == 0
    assert main(["report", holding(with_value(records(whole), place, value))]) == 4
