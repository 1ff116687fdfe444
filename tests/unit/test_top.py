"""`mitrace top FILE` in a real pseudo-terminal, and piped. tests/live/test_top.py traces."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys

import pytest
from mitrace.model.account import Account
from mitrace.model.capture import Capture, Ending, Usage
from mitrace.probes.requests.tally import Requests
from mitrace.store.writer import save_capture
from mitrace.top.lines import bar
from mitrace.units import MS, SECOND

from tests.replays import replay
from tests.replays.expected import INCIDENTS, LOOK_ALIKES
from tests.support import made_up, served
from tests.support.cli import MITRACE, PATIENCE_S, mitrace, verdicts
from tests.support.terminal import DOWN, END, ENTER, ESCAPE, HOME, LEFT, RIGHT, TAB, Terminal
from tests.support.workload import ROOT

HOSTILE = "\x1b[2J\n[red]漢字"


def process(name, unit, disk_ms=0, cpu_ms=100):
    faults = {"faults": made_up.faults(20, io=disk_ms * MS)} if disk_ms else {}
    made = made_up.process(
        name, usage=made_up.usage(cpu_ms * MS, faults=20 * bool(disk_ms)), **faults
    )
    made.view(Usage).unit = unit
    return made


def saved(path, processes_at, seconds):
    intervals = [made_up.interval(second, processes_at(second)) for second in range(seconds)]
    save_capture(Capture(made_up.header(), intervals, Ending("duration")), path)
    return path


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """90 s from 03:12:09. Two workers wait for a disk from the 30th second to the 40th."""

    def processes_at(second):
        disk_ms = 400 * (30 <= second < 40)
        return {
            100: process("builder", "ci.service", cpu_ms=1000),
            200: process("shop", "shop.service", disk_ms),
            201: process("shop", "shop.service", disk_ms),
            300: process("cache", "shop.service", 4),
        }

    return saved(tmp_path_factory.mktemp("top") / "host.mitrace", processes_at, 90)


@pytest.fixture
def top(host, tmp_path):
    with Terminal("top", host, cwd=tmp_path) as terminal:
        terminal.wait_for("q quit")
        yield terminal


def rows(terminal):
    """Each row's name, PID and time lost."""
    table = terminal.lines[3 : terminal.lines.index("", 3)]
    return [re.match(r".(\S+) +(\S+) +(0|\S+ m?s) ", line).groups() for line in table]


def test_it_opens_at_the_worst_moment_ranked_by_time_lost_and_not_by_cpu(top):
    assert top.lines[0].endswith("10.0 s up to 03:12:49 UTC · replay 40/90")
    assert rows(top) == [
        ("shop", "×2", "800 ms"),
        ("cache", "300", "4 ms"),
        ("builder", "100", "0"),
    ]
    assert re.search(r" 20 █{4,}░+ +▇{8} !! faults.io$", top.line_with("▶shop"))
    assert re.search(r" 100 ░{10} ▁{8} +ok$", top.line_with("builder"))
    assert "Where     100%  work ← main" in top.lines
    assert top.line_with("Try ").startswith("Try       Keep that memory resident")
    assert top.lines[1] == f"Time lost {'▁' * 15}{'▇' * 5}┃{'▁' * 25}"
    assert top.lines[23].endswith("q quit")


def test_a_server_that_turns_clients_away_is_not_buried_for_being_idle():
    # A client's second of waiting, over a trace of 901 ms.
    assert re.search(r" traffic +649 +1.11 s +0 ", replay.mitrace("top", "deaf_server.mitrace"))


def test_it_points_at_the_first_alarm_and_not_at_a_row_that_only_waits_for_quick_answers():
    with Terminal("top", ROOT / "scripts/pictures/host.mitrace", "--probe", "cpu,waits") as top:
        top.wait_for("q quit")

    assert top.lines[3].startswith(" search")
    assert re.match(r"▶shop .* !! waits.lock", top.lines[4])


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    """`search` waits most, for quick answers. `shop` runs its own code, and so loses no time."""
    holding = served.second(
        (90, {served.CODE: 1}), (10, {("loop.code", "", "parse"): 150}), comm="a-very-long-name"
    )
    holding.view(Requests).delayed = 1000
    processes = {
        100: served.second((20_000, {served.CODE: 0.01, served.QUERY: 0.3}), comm="search"),
        200: served.second((97, served.QUICK), (3, {served.CODE: 250})),
        300: served.second((10, {served.QUERY: 20}), comm="mail"),
        4_000_000: holding,
    }
    path = tmp_path_factory.mktemp("top") / "services.mitrace"
    save_capture(served.capture(processes, 3), path)
    return path


def last_rows(*arguments):
    """Of the last plain frame, by name, in their order."""
    lines = mitrace("top", *arguments).stdout.rpartition("mitrace top")[2].splitlines()
    assert max(map(len, lines)) <= 80
    return {line.split()[0]: " ".join(line.split()[2:]) for line in lines[2:6]}


def test_services_are_ranked_by_their_slow_requests_and_fit_80_columns(services):
    found = last_rows(services)
    assert list(found) == ["a-very-long-n…", "shop", "search", "mail"]
    assert found["a-very-long-n…"].endswith(" 100 1.0 ms 149 ms ! requests.blocked-loop")
    assert re.fullmatch(r"7\d\d ms 94 100 7.0 ms 250 ms ! cpu.hot", found["shop"])
    assert found["search"].startswith("0 20 20000 307 µs 307 µs ")


def test_a_replay_is_judged_by_the_norms_that_are_given(services):
    assert last_rows(services, "--slow", "1s")["shop"].startswith("0 ")
    assert last_rows(services, "--slow", "15ms")["mail"].endswith("! waits.dependency")
    mail = last_rows(services, "--slow", "15ms", "--ignore", served.PEER)["mail"]
    assert mail.startswith("0 ")
    assert "!" not in mail


def test_harm_to_requests_ranks_above_more_lost_time_but_a_stray_slow_one_does_not(tmp_path):
    processes = {
        100: process("backup", "", disk_ms=800),
        200: served.second((97, served.QUICK), (3, {served.LOCK: 120})),
        300: served.second((2000, {served.CODE: 0.1}), (1, {served.LOCK: 450}), comm="search"),
        400: process("cron", ""),
    }
    save_capture(served.capture(processes, 3), tmp_path / "a.mitrace")
    found = last_rows(tmp_path / "a.mitrace")

    assert list(found) == ["shop", "backup", "search", "cron"]
    lost_ms = [int(row.split()[0]) for row in found.values()]
    assert lost_ms == pytest.approx([360, 800, 450, 0], rel=0.01)


def test_what_a_service_loses_is_the_time_of_the_slow_requests_in_its_report():
    capture = replay.runs_of("slow_token_refresh")[0]
    report = json.loads(replay.report(capture, "json"))
    slow = report["total"]["requests"]["slow"]
    lost_ms = 1000 * slow["count"] * slow["mean_ns"] / report["duration_ns"]

    assert f" ×5 {lost_ms:.0f} ms " in replay.mitrace("top", capture).split("\n\n")[-2]


def test_the_key_to_the_bars_is_there_only_with_the_bars(services):
    with Terminal("top", services) as top:
        top.wait_for("q quit")
        assert re.search(r"REQ/s +P50 +P99 +VERDICT$", top.lines[2])
        assert "█ locks" not in top.text
        top.resize(102, 24)
        top.wait_for("█ locks")
        assert re.search(r"P99 ACCOUNT +HISTORY +VERDICT$", top.lines[2])


def test_an_opened_service_starts_with_its_requests(services):
    with Terminal("top", services) as top:
        top.wait_for("q quit")
        top.press(ENTER, until="Tab next")
        assert re.match(
            r"Requests +300 on :8080 \(100/s\) +p50 .* p99 149 ms", top.line_with("Requests")
        )
        assert top.line_with("verdict").endswith("requests")


def test_a_sliver_of_time_gets_no_cell_of_the_bar():
    parts_ns = {"pipe": 349 * MS, "runqueue": 4 * MS}
    account = Account(parts_ns, parts_ns, 0)

    assert [it.style.color.name for it in bar(account, SECOND, 10) if it.text.strip()] == ["cyan"]


def test_rows_are_names_or_units_or_processes(top):
    top.press("g", until="UNIT")
    assert rows(top) == [("shop.service", "×3", "804 ms"), ("ci.service", "100", "0")]
    top.press("g", until="PROCESS")
    assert rows(top)[:2] == [("shop", "200", "400 ms"), ("shop", "201", "400 ms")]


def test_keys_move_in_time(top):
    for keys, place, lost in [
        (RIGHT, 41, "720 ms"),
        (LEFT * 6, 35, "400 ms"),
        (END, 90, "0"),
        ("[", 30, "0"),
        (HOME, 1, "0"),
        ("]", 61, "0"),
        ("w", 40, "800 ms"),
    ]:
        top.press(keys, until=f"replay {place}/90")
        assert ("shop", "×2", lost) in rows(top)
    top.press(END + LEFT + LEFT + " ", until="replay 90/90")


def test_the_choice_stays_with_its_row_as_the_ranking_changes(top):
    top.press(DOWN, until="▶cache")
    top.press(END, until="replay 90/90")

    assert top.lines[3].startswith("▶cache")


def test_enter_opens_the_verdict_threads_stacks_and_waits():
    with Terminal("top", replay.CAPTURES / "deadlock.mitrace") as top:
        top.wait_for("!! waits.stuck")
        assert "Only a restart ends it." in top.press(ENTER, until="Esc back")
        assert re.search(r"\nrestock +233 .* █{12} locks 100%", top.press(TAB, until="TID"))
        stacks = top.press(TAB, until="of waits")
        assert re.search(r"kernel: futex.* ← .*\n.*\n +pthread_mutex_lock\n +lock_both\n", stacks)
        assert "thread 233 (restock)" in top.press(TAB, until="On, and held by")
        top.press(ESCAPE, until="VERDICT")


def test_what_does_not_fit_is_counted_and_scrolls(host):
    with Terminal("top", host, rows=10) as top:
        top.wait_for("VERDICT")
        assert re.search(r"↓ \d+ more", top.press(ENTER, until="CRITICAL"))
        assert "more" not in top.press(DOWN * 50, until="Saw 100%").splitlines()[3]


def test_a_key_saves_the_minutes_up_to_here_and_overwrites_nothing(top, tmp_path):
    top.press("s", until="Saved 40.0 s in top_20260105T031249Z.mitrace")
    top.press("s", until="031249Z-2.mitrace")
    top.finish("q")
    report = json.loads(mitrace("report", min(tmp_path.iterdir()), "--json").stdout)

    assert (report["duration_ns"], verdicts(report, "warning")) == (40 * SECOND, ["faults.io"])
    assert top.output.rpartition(b"\x1b[?1049l")[2].count(b"Saved 40.0 s in top_") == 2


def test_a_save_that_fails_says_why_and_the_view_goes_on(top, tmp_path):
    tmp_path.rmdir()

    assert "No such file" in top.press("s", until="Not saved")
    top.press(RIGHT, until="replay 41/90")


def test_it_is_drawn_anew_at_any_size(top):
    for keys in ("", ENTER, "?"):
        top.press(keys, until=lambda: True)
        for size in [(1, 1), (20, 3), (5, 40), (200, 60), (60, 12)]:
            seen = len(top.output)
            top.resize(*size)
            top.wait_for(lambda seen=seen: len(top.output) > seen)
        top.wait_for(lambda: top.lines[0].endswith("replay 40/90") and top.lines[11])
    top.resize(120, 30)
    top.press(ESCAPE, until="Esc back")
    top.press(ESCAPE, until=lambda: top.lines[29].endswith("q quit") and "VERDICT" in top.text)

    assert len(top.lines[0]) == 120
    top.finish("q")


@pytest.mark.parametrize("how", ["q", "\x03", "\x1c", signal.SIGTERM, signal.SIGHUP])
def test_it_leaves_the_terminal_as_it_found_it(top, how):
    assert not top.is_as_it_was
    if isinstance(how, signal.Signals):
        top.process.send_signal(how)
    top.finish(how if isinstance(how, str) else "")

    assert top.is_as_it_was


def test_it_ends_when_its_terminal_is_gone_also_if_it_ignores_the_signal(host):
    with Terminal("--ignore-signal=HUP", MITRACE, "top", host, program="env") as top:
        top.wait_for("q quit")
        top.hang_up()

        assert top.process.wait(PATIENCE_S) == 0


def test_it_gives_the_terminal_back_while_it_is_suspended(host):
    with Terminal("-i", program="dash", env={"PS1": "$ "}) as shell:
        shell.press(f"{shlex.join([MITRACE, 'top', str(host)])}\n", until="q quit")
        for suspend in ("\x1a", ""):
            stops = shell.output.count(b"Stopped")
            if not suspend:
                os.killpg(shell.foreground, signal.SIGTSTP)
            shell.press(suspend, until=lambda stops=stops: shell.output.count(b"Stopped") > stops)
            assert shell.is_as_it_was
            shell.press("fg\n", until=lambda: not shell.is_as_it_was)
        shell.press(RIGHT, until="replay 41/90")
        shell.press("q", until=lambda: shell.foreground == shell.process.pid)
        assert shell.is_as_it_was


def test_a_crowd_is_paged_and_a_name_stays_text(tmp_path):
    crowd = {pid: process(f"app{pid}", "app.service", pid) for pid in range(10, 50)}
    path = saved(tmp_path / "a.mitrace", lambda _: crowd | {7: process(HOSTILE, "", 900)}, 1)
    with Terminal("top", path) as top:
        top.wait_for("1–14 of 41")
        assert top.lines[0].startswith("mitrace top")
        assert "[red]" in top.text
        assert top.output.count(b"\x1b[2J") == 1
        top.press(DOWN * 99, until="▶app10")

    assert "… and 31 more" in mitrace("top", path).stdout


def test_piped_it_prints_a_plain_frame_for_each_interval(host):
    printed = mitrace("top", host, "--by", "unit").stdout
    frames = printed.split("\n\n")[:-1]

    assert len(frames) == 90
    assert "\x1b" not in printed
    assert max(map(len, printed.splitlines())) <= 80
    assert re.search(r"03:12:49 UTC\n UNIT .*\n shop.service +×3 +804 ms", frames[39])
    assert ["CRITICAL" in frames[at] for at in (29, 39, 89)] == [False, True, False]


def test_a_replay_needs_no_extension(host):
    program = "import sys; sys.modules['mitrace._native'] = None; import mitrace.__main__"
    argv = [sys.executable, "-c", program, "top", host]

    assert "faults.io" in subprocess.run(argv, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("scene", [*INCIDENTS, *LOOK_ALIKES])
def test_the_last_frame_agrees_with_the_report(scene):
    frame = replay.mitrace("top", replay.runs_of(scene)[0]).split("\n\n")[-2]
    alarms = re.findall(r" !+ (\S+)$", frame, re.M) or ["no-data"] * ("No process" in frame)

    assert alarms[:1] == INCIDENTS.get(scene, [])[:1]


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        (["gone.mitrace"], 4, "cannot read gone.mitrace"),
        (["nginx"], 2, "mitrace top --comm nginx"),
        (["a.mitrace", "--all"], 2, "not both"),
        (["a.mitrace", "--output-dir", "gone"], 4, "no such folder"),
    ],
)
def test_bad_input_names_its_cause(arguments, exit_code, message, tmp_path):
    assert message in mitrace("top", *arguments, expect=exit_code, cwd=tmp_path).stderr
