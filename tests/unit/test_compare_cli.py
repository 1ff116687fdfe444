"""`mitrace compare` on files, in each format."""

import json
import os
from xml.etree import ElementTree

import pytest
from mitrace.render.comparison import FORMATS, render
from mitrace.store.writer import CaptureWriter

from tests.support import made_up
from tests.support.cli import mitrace
from tests.support.simulated import Machine, compared, events

HOSTILE = "<b>[red]|\x1b[2J\n"


def save(capture, path):
    with CaptureWriter(path) as writer:
        list(writer.record(capture).intervals)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root, machine = tmp_path_factory.mktemp("runs"), Machine(seed=1, run_noise=0.01)
    for name, work in (("before", 1), ("same", 1), ("slower", 1.5)):
        (root / name).mkdir()
        (root / name / "notes.txt").write_text("not a capture")
        for at in range(4):
            save(machine.command(work), root / name / f"{at}.mitrace")
    (root / "empty").mkdir()
    save(machine.command(exit_code=1), root / "failed.mitrace")
    for name in ("whole", "cut"):
        save(machine.server(seconds=30), root / f"{name}.mitrace")
    os.truncate(root / "cut.mitrace", (root / "cut.mitrace").stat().st_size * 2 // 3)
    return root


def test_json_has_the_promised_keys_and_never_varies(runs):
    outputs = {
        mitrace(
            "compare", *sides, "--json", cwd=runs, env=os.environ | {"PYTHONHASHSEED": seed}
        ).stdout
        for seed, sides in (
            ("1", ["before", "slower"]),
            ("2", ["before", "--vs", *(f"slower/{at}.mitrace" for at in (3, 1, 2, 0))]),
        )
    }
    (comparison,) = map(json.loads, outputs)
    assert (comparison["schema"], comparison["result"]) == (1, "regressed")
    assert comparison["host_changes"] == []
    assert comparison["verdicts"][0]["id"] == "compare.regressed"
    wall = comparison["metrics"][0]
    assert (wall["name"], wall["comm"], wall["primary"]) == ("command.wall_ns", "app", True)
    assert wall["low"] < wall["ratio"] == pytest.approx(wall["after"] / wall["before"], rel=1e-5)
    assert wall["low"] < 1.5 < wall["high"]


@pytest.mark.parametrize(
    ("sides", "level", "code"),
    [
        ("before slower", "warning", 1),
        ("slower before", "info", 0),
        ("before same", "info", 0),
        ("before/0.mitrace same/0.mitrace", "warning", 0),
        ("before/0.mitrace same/0.mitrace", "info", 1),
    ],
)
def test_it_is_a_gate(runs, sides, level, code):
    assert mitrace("compare", *sides.split(), "--fail-on", level, cwd=runs, expect=code).stdout


@pytest.mark.parametrize(
    ("sides", "code", "reason"),
    [
        ("before", 2, "give two sides"),
        ("before same slower", 2, "give two sides"),
        ("before empty", 2, "empty holds no capture"),
        ("before failed.mitrace", 2, "failed with exit code 1"),
        ("before missing", 4, "cannot read missing"),
        ("before same/notes.txt", 4, "not a mitrace capture"),
    ],
)
def test_bad_input_is_named(runs, sides, code, reason):
    result = mitrace("compare", *sides.split(), cwd=runs, expect=code)
    assert reason in result.stderr
    assert not result.stdout


def test_a_cut_short_capture_is_used_as_far_as_it_goes(runs):
    comparison = json.loads(
        mitrace("compare", "whole.mitrace", "cut.mitrace", "--json", cwd=runs).stdout
    )
    assert comparison["result"] == "inconclusive"
    assert 0 < comparison["after"]["duration_ns"] < comparison["before"]["duration_ns"]
    assert any("cut.mitrace is cut short" in note for note in comparison["notes"])


@pytest.fixture(scope="module")
def crowded():
    """Many names, one of them hostile, on hosts that differ."""
    machine = Machine(seed=2, run_noise=0.02)

    def record(cost, kernel):
        processes = {
            pid: made_up.process(
                f"worker-{pid}" if pid else HOSTILE,
                faults=events(
                    60_000,
                    2000 * machine.noise() * (1.5 if pid else cost) ** (cost > 1),
                    frames=[HOSTILE],
                ),
            )
            for pid in range(15)
        }
        return machine.capture([processes], host={"kernel": kernel, "cpu_model": kernel})

    return compared([record(1, "6.1") for _ in range(5)], [record(4, HOSTILE) for _ in range(5)])


def test_the_text_fits_one_screen(crowded):
    lines = render(crowded, "text").splitlines()
    assert len(lines) < 40
    assert max(map(len, lines)) <= 80
    assert lines[2].startswith("CRITICAL  Regressed: <b>[red]|\\x1b[2J\\n")


@pytest.mark.parametrize("format_name", FORMATS)
def test_names_stay_text(crowded, format_name):
    output = render(crowded, format_name)
    assert "[red]" in output
    assert "\x1b" not in output
    assert format_name not in ("html", "svg") or "<b>[red]" not in output


def test_the_flame_graph_shows_before_and_after():
    machine = Machine()
    graph = ElementTree.fromstring(
        render(compared(machine.server(), machine.server(cost=2)), "svg")
    )
    assert "work (136 ms → 271 ms)" in [title.text for title in graph.findall(".//{*}title")]
