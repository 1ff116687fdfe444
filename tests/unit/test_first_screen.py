"""The first screen, and what people type by habit, as terminals of 80 by 40 and 24 show them."""

import json
import re
import shlex
from dataclasses import replace

import pyte
import pytest
from mitrace.analysis.analyse import analyse
from mitrace.cli import suggestions
from mitrace.cli.main import COMMANDS, build_parser
from mitrace.errors import UsageError
from mitrace.model.capture import Usage
from mitrace.model.report import Verdict
from mitrace.render import render
from mitrace.store.reader import open_capture
from mitrace.units import MS, SECOND

from tests.replays import replay
from tests.replays.expected import INCIDENTS
from tests.support import made_up, served
from tests.support.captures import saved
from tests.support.cli import commands
from tests.support.terminal import Screen, shown


def printed(scene, *options):
    return replay.mitrace("report", replay.runs_of(scene)[0], *(options or ("--format", "text")))


def test_it_answers_what_where_and_what_now_and_then_gives_the_account():
    screen = shown("file_lock.mitrace", cwd=replay.CAPTURES)

    order = ["shop (213) and 1 worker · ", "CRITICAL  ", "Where  ", "Try  ", "Working time, "]
    order += ["locks        ████", "Not the cause: ", "Accounted for "]
    assert sorted(order, key=lambda start: f"\n{screen}".index(f"\n{start}")) == order
    assert f"{screen}\n" == printed("file_lock")


def test_a_command_that_is_wider_than_the_terminal_is_left_for_it_to_wrap():
    screen = shown("khugepaged_in_the_way.mitrace", cwd=replay.CAPTURES, columns=60)

    assert screen.startswith("huge_pages (")
    cure = "echo 10000 > /sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs"
    assert f"\n{cure[:60]}\n{cure[60:]}\n" in screen


@pytest.mark.parametrize("scene", INCIDENTS)
def test_every_incident_fits_and_what_does_not_is_in_full(scene):
    screen, full = printed(scene), printed(scene, "--full")
    verdicts = json.loads(replay.report(replay.runs_of(scene)[0], "json"))["verdicts"]
    to_paste = {
        command
        for verdict in verdicts
        for key in ("command", "undo")
        for command in commands(verdict, key)
    }

    assert len(screen.splitlines()) < 40
    assert {line for line in screen.splitlines() if len(line) > 80} <= to_paste
    assert to_paste <= set(map(str.strip, full.splitlines()))
    assert set(commands(verdicts[0])[:1]) <= set(map(str.strip, screen.splitlines()))
    assert "--full" not in full
    if not to_paste <= set(map(str.strip, screen.splitlines())):
        assert re.search("^More +Add `--full` for more advice", screen, re.MULTILINE)


@pytest.mark.parametrize("scene", INCIDENTS)
def test_the_leading_verdict_has_its_where_wherever_code_is_to_blame(scene):
    codeless = ("tcp.loss", "tcp.no-sack", "tcp.listen-overflow", "no-data", "cpu.waiting")
    unseen = scene in ("unfinished_faults",)

    assert ("\nWhere  " in printed(scene).split("\n\n")[1]) != (
        INCIDENTS[scene][0].startswith(codeless) or unseen
    )


@pytest.mark.parametrize("scene", [it for it in INCIDENTS if INCIDENTS[it][1:]])
def test_a_second_verdict_has_its_own_try(scene):
    assert "\nTry  " in printed(scene).split("\n\n")[2]


@pytest.mark.parametrize("scene", INCIDENTS)
def test_a_table_of_code_has_a_title_and_agrees_with_where(scene):
    screen = printed(scene)
    where = re.search(r"^Where +\S+  (.*)", screen, re.MULTILINE)
    tables = re.findall(r"^Share +(.*)\n *\S+  (.*)", screen, re.MULTILINE)

    assert len(tables) <= 1
    for title, heaviest in tables:
        assert title.startswith("Code behind the time in ")
        assert not where or heaviest == where[1]


@pytest.mark.parametrize("scene", INCIDENTS)
def test_the_count_of_tables_left_out_is_right(scene):
    def tables(text):
        others = "OK|INFO|WARNING|CRITICAL|Note|More"
        return sum(not re.match(others, block) for block in text.split("\n\n"))

    said = re.search(r"(\S+)\s+more\s+table", printed(scene))
    left_out = tables(printed(scene, "--full")) - tables(printed(scene))
    # A table that only repeats "Where" is not worth a mention.
    repeats = len(re.findall(r"Code behind .*\n.*\n\n", printed(scene, "--full")))

    assert max(0, left_out - repeats) <= (int(said[1]) if said else 0) <= left_out


def test_sleep_that_holds_nothing_up_stands_apart_from_the_waits():
    waits, other = re.findall(r"^(?:Wait|Other sleep)  .*?\n\n", printed("full_pipe"), re.M | re.S)

    assert re.findall(r"pipe: \w+", waits) == ["pipe: full"]
    assert "timer: sleep" in other


def test_it_says_nothing_twice_and_draws_nothing_empty():
    assert printed("unseen_faults").count("MAP_POPULATE") == 1
    assert "Errors" not in printed("clock_acpi_pm")
    assert "Over time" not in printed("slow_disk")


def test_a_crowd_of_verdicts_and_notes_is_counted_where_it_does_not_fit():
    crowd = {pid: made_up.process(f"app{pid}") for pid in range(1, 4)}
    report = made_up.report(crowd, notes=[f"Note number {n}." for n in range(30)])
    verdicts = [Verdict("x", "warning", "faults", [], 0, f"Sick {n}.") for n in range(30)]
    screen = render(replace(report, verdicts=verdicts), "text")

    assert screen.count("\n") < 40
    hidden = [30 - screen.count(words) for words in ("Sick ", "Note number")]
    assert "for {} more verdicts, {} more notes".format(*hidden) in screen


ON_THE_BUDGET = ("To keep within the budget", "Tracing went over its budget")


def in_a_line(text):
    return " ".join(text.split())


@pytest.mark.parametrize("scene", replay.recorded())
def test_24_rows_hold_the_answer_and_every_note_that_changes_it(scene, monkeypatch):
    capture = replay.runs_of(scene)[0]
    notes = json.loads(replay.report(capture, "json"))["quality"]["notes"]
    with open_capture(replay.CAPTURES / capture) as recorded:
        report = analyse(recorded)
    # As rich learns of a terminal. Starting mitrace in a real one for each would take a minute.
    for name, value in {
        "FORCE_COLOR": "1",
        "TERM": "xterm",
        "COLUMNS": "80",
        "LINES": "24",
    }.items():
        monkeypatch.setenv(name, value)
    terminal = Screen(80, 24)
    output = render(replace(report, ending=replace(report.ending, companions=[])), "text")
    pyte.Stream(terminal).feed(output.replace("\n", "\r\n"))
    screen = in_a_line("\n".join(terminal.display))

    assert screen.startswith(in_a_line(printed(scene).split("\n\n")[0]))
    assert in_a_line(printed(scene).split("\n\n")[1].partition("\nTry  ")[0]) in screen
    assert ("\nTry  " in printed(scene).split("\n\n")[1]) <= (" Try " in screen)
    assert screen.endswith(printed(scene).rstrip().splitlines()[-1]) or report.ending.companions
    for note in notes:
        assert (in_a_line(note) in screen) != note.startswith(ON_THE_BUDGET), note


def test_a_real_terminal_of_24_rows_keeps_the_symptom_in_sight():
    lines = shown("slow_token_refresh.mitrace", cwd=replay.CAPTURES, rows=24).splitlines()

    assert lines[0].startswith("php-fpm8.2 (220)")
    assert lines[1].startswith("Requests  300 ")
    assert any(line.startswith("network      ████") for line in lines)
    assert lines[-2] == "Totals are estimates: syscalls traced 43% of the time"


def test_the_notes_on_the_budget_are_whole_in_every_other_format():
    process = made_up.process(faults=made_up.faults(anon=MS), usage=made_up.usage(SECOND))
    process.view(Usage).standing_overhead_ns = 100 * MS
    capture = made_up.capture(process)
    capture.header.options["budget"] = 0.02
    capture.intervals[0].paused_ns["faults"] = SECOND // 2
    report = analyse(capture, in_full=True)
    notes = report.quality["notes"]

    assert [note.startswith(ON_THE_BUDGET) for note in notes] == [True, True]
    assert "\nOver budget · totals are estimates: " in render(report, "text")
    for output in (render(report, name) for name in ("full", "markdown", "html")):
        assert [note for note in notes if note not in in_a_line(output)] == []


def test_sampled_probes_share_a_line_and_dropped_events_keep_their_note(tmp_path):
    capture = served.capture(served.second((95, served.QUICK), (5, {served.LOCK: 300})), 1)
    (interval,) = capture.intervals = list(capture.intervals)
    for probe, share in {"faults": 0.948, "syscalls": 0.89, "waits": 0.57}.items():
        interval.paused_ns[probe] = round(share * SECOND)
    interval.dropped["events"] = 12
    tall, short = (shown(saved(capture, tmp_path / f"{n}.mitrace"), rows=n) for n in (40, 24))

    for screen in (tall, short):
        assert screen.startswith("app (100) · ")
        assert "\nTotals are estimates: 3 probes traced 5.2% to 43% of the time\n" in screen
        assert re.findall(r"^Note +(\d+ \w+|\w+)", screen, re.MULTILINE) == ["12 events"]
    assert "\nSlowest, at " in tall


def understood(typed):
    words = suggestions.with_a_command(shlex.split(typed), COMMANDS)
    arguments = vars(suggestions.parse(build_parser(only=words[0]), words, None))
    return arguments | {"parser": None, "words": None}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_help_ends_in_examples_that_parse(command, capsys):
    with pytest.raises(SystemExit):
        understood(f"help {command}")
    lines = capsys.readouterr().out.partition("\nexamples:\n")[2].splitlines()

    assert lines
    assert max(map(len, lines)) <= 80
    for example in lines[1::2]:
        typed = re.fullmatch(r"  (?:sudo )?mitrace (.+?)(?: > \S+| -- .+)?", example)[1]
        assert typed.startswith("help ") or understood(typed)["subcommand"] == typed.split()[0]


def test_help_is_a_command():
    assert shown("help").endswith("mitrace help triage")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("4121", "triage -p 4121"),
        ("-v 7,8 -d 5", "triage -v -p 7,8 -d 5"),
        ("triage 4121", "triage -p 4121"),
        ("cpu 10 -d 10 11", "cpu -p 10 11 -d 10"),
        ("--unit redis", "triage --unit redis"),
        ("slow.mitrace --json", "report slow.mitrace --json"),
    ],
)
def test_what_can_mean_only_one_thing_works(typed, meant):
    assert understood(typed) == understood(meant)


@pytest.mark.parametrize(
    ("typed", "suggested"),
    [
        ("profile", "mitrace cpu"),
        ("offcpu", "mitrace waits"),
        ("profile -p 7", "mitrace cpu -p 7"),
        ("offcpu 7", "mitrace waits 7"),
        ("traige --all", "mitrace triage --all"),
        ("php-fpm", "mitrace triage --comm php-fpm\n    mitrace triage --unit php-fpm"),
        ("cpu -d 5 redis.service", "mitrace cpu --unit redis.service -d 5"),
        ("triage :8080", "mitrace triage --port 8080"),
        ("triage sleep 5", "mitrace triage -- sleep 5"),
        ("waits slow.mitrace", "mitrace report slow.mitrace"),
        ("triage --pids 7", "--pid?"),
        ("triage --dur=7", "--duration?"),
    ],
)
def test_the_rest_gets_the_right_suggestion(typed, suggested):
    with pytest.raises(UsageError, match=f"{re.escape(suggested)}$"):
        understood(typed)


def test_a_suggestion_stands_on_its_own_line():
    assert shown("offcpu", "-p", 7, expect=2).splitlines()[1:] == ["    mitrace waits -p 7"]
