"""Each format, as read by the program that it is meant for. test_browser.py has SVG and HTML."""

import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from xml.etree import ElementTree

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mitrace.analysis.analyse import analyse
from mitrace.analysis.causes.phrases import named
from mitrace.model.remedy import Remedy
from mitrace.model.report import Verdict
from mitrace.render import BINARY_FORMATS, FORMATS, advice, markdown, render
from mitrace.render.flame import flame_stacks
from mitrace.render.names import printable
from mitrace.render.panels.panel import Panel
from mitrace.units import percent_range

from tests.support import made_up, showcase
from tests.support.captures import saved
from tests.support.cli import MITRACE, folded
from tests.support.workload import ROOT

FLAMEGRAPH_PL = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
SPEEDSCOPE_SCHEMA = ROOT / "build/speedscope/dist/release/file-format-schema.json"
# Debian's Go has pprof ready, where newer releases compile it on first use.
GO = shutil.which("go", path=f"/usr/bin:{os.environ['PATH']}")


@pytest.fixture(scope="module", params=[showcase.incident, showcase.hostile])
def report(request):
    return request.param()


def output_of(*command, stdin=None):
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def as_github_shows(text):
    extensions = ["-e", "table", "-e", "autolink", "-e", "strikethrough", "-e", "tasklist"]
    html = output_of("cmark-gfm", "--unsafe", *extensions, stdin=text)
    return ElementTree.fromstring(f"<body>{html}</body>")


def words(node):
    return " ".join("".join(node.itertext()).split())


def test_pprof_reads_back_every_stack_and_weight(report, tmp_path):
    path = tmp_path / "profile.pb.gz"
    path.write_bytes(render(report, "pprof"))
    head, *traces, _ = re.split(
        r"-+\+-+\n", output_of(GO, "tool", "pprof", "-traces", "-unit=ns", path)
    )
    stacks = Counter()
    for trace in traces:
        weight_ns, frames = trace.split("ns", 1)
        stacks[tuple(line.strip() for line in reversed(frames.splitlines()))] += int(weight_ns)
    assert stacks == flame_stacks(report)
    assert "Type: time" in head


def test_pprof_always_has_lines_and_marks_what_was_inlined(tmp_path):
    path = tmp_path / "profile.pb.gz"
    path.write_bytes(render(analyse(showcase.mixed_capture()), "pprof"))
    top = output_of(GO, "tool", "pprof", "-top", "-lines", path)
    cumulative = {
        row[5]: row[4] for row in (it.split(None, 5) for it in top.splitlines()[-20:]) if row[5:]
    }
    assert cumulative["main main.c:12"] == cumulative["parse parse.h:40 (inline)"] == "75.00%"
    assert cumulative["main main.c:19"] == "25.00%"


@pytest.mark.parametrize("name", ["folded", "svg", "speedscope"])
def test_frames_carry_their_lines_on_request(name, tmp_path):
    command = (MITRACE, "report", saved(showcase.mixed_capture(), tmp_path / "a"), "--format", name)
    assert "parse (parse.h:40)" in output_of(*command, "--lines")
    bare = output_of(*command)
    assert "parse" in bare
    assert "parse.h" not in bare


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (0.12, 0.14, "12% to 14%"),
        (0.126, 0.134, "12.6% to 13.4%"),
        (0.1301, 0.1302, "about 13%"),
        (0.0001, 0.0002, "<0.1%"),
    ],
)
def test_a_range_never_has_equal_ends(low, high, words):
    assert percent_range(low, high) == words


def test_speedscope_file_meets_the_schema_and_holds_every_stack(report):
    document = json.loads(render(report, "speedscope"))
    jsonschema.validate(document, json.loads(SPEEDSCOPE_SCHEMA.read_text()))
    (profile,) = document["profiles"]
    names = [frame["name"] for frame in document["shared"]["frames"]]
    stacks = [tuple(names[at] for at in sample) for sample in profile["samples"]]
    assert dict(zip(stacks, profile["weights"])) == flame_stacks(report)


def test_flamegraph_pl_counts_all_the_folded_time(report):
    text = render(report, "folded")
    graph = output_of("perl", FLAMEGRAPH_PL, stdin=text)
    total_us = sum(flame_stacks(report).values()) // 1000
    assert f"all ({total_us:,} samples, 100%)" in graph


def test_a_name_adds_no_folded_frame_or_comment():
    text = render(showcase.hostile(), "folded")
    assert [len(stack) for stack in folded(text)] == [3] * len(showcase.HOSTILE_NAMES)
    assert not re.search("^#", text, re.MULTILINE)


@pytest.mark.parametrize("name", [it for it in FORMATS if it not in BINARY_FORMATS])
def test_no_format_passes_on_a_control_character(name):
    assert render(showcase.hostile(), name).replace("\n", "").isprintable()


@pytest.mark.parametrize("name", showcase.HOSTILE_NAMES)
def test_text_shows_a_name_as_it_is(name):
    shown = "".join(render(showcase.hostile([name]), "text").split())
    # At least the headline, the verdict, the hot path and the note.
    assert shown.count("".join(printable(name).split())) >= 4


@pytest.mark.parametrize("name", FORMATS)
def test_a_trace_that_saw_nothing_renders(name):
    assert render(made_up.report({}, seconds=0), name) or name == "folded"


def test_markdown_holds_the_whole_report():
    report = showcase.incident()
    body = as_github_shows(render(report, "markdown"))
    verdict = report.verdicts[0]
    assert verdict.summary in words(body)
    for step in advice.steps(verdict.remedies):
        said = " ".join(filter(None, [step.text.replace("`", ""), step.command]))
        assert f"{step.label}: {said}" in words(body)
    assert ["Cause", "Time", "Share"] in [[it.text for it in row] for row in body.iter("tr")]
    assert body.findall("pre/code")[-1].text == "r       b\n2       0\n"
    assert "kernel: 6.1.0" in map(words, body.iter("li"))


def test_a_name_adds_no_markdown():
    def outline(names):
        body = as_github_shows(render(showcase.hostile(names), "markdown"))
        return [node.tag for node in body.iter() if node.tag != "code"]

    harmless = [f"name{at}" for at in range(len(showcase.HOSTILE_NAMES))]
    assert outline(showcase.HOSTILE_NAMES) == outline(harmless)


def assert_markdown_is_text(name):
    holder, command = {"pid": 7, "tid": 0, "comm": name}, f"pkill {shlex.quote(name)}"
    remedy = Remedy(f"Stop {named(holder)}.", command)
    verdict = Verdict("id", "ok", "faults", [], 0, name, [name], [remedy])
    blocks = [markdown.verdict_block(verdict), markdown.panel_block(Panel(name, [[name]], ["A"]))]
    body = as_github_shows(markdown.document(name, blocks))
    tags = [node.tag for node in body.iter() if node.tag != "code"]
    assert " ".join(tags) == "body h2 p strong ul li p strong pre h3 table thead tr th tbody tr td"
    assert body.find("pre/code").text == printable(command) + "\n"
    for path in ("ul/li", "h3", "table/tbody/tr/td"):
        assert words(body.find(path)) == " ".join(printable(name).split())


@pytest.mark.parametrize("name", showcase.HOSTILE_NAMES)
def test_markdown_shows_a_name_as_it_is(name):
    assert_markdown_is_text(name)


@given(st.text("a1 \n`\\|*_[]()<>&#!~-+=.:;", min_size=1, max_size=12).filter(str.strip))
@settings(derandomize=True, deadline=None, database=None, max_examples=150)
def test_markdown_shows_any_punctuation_as_it_is(name):
    assert_markdown_is_text(name)


def test_the_page_finds_its_assets_in_a_zip(tmp_path):
    archive, package = tmp_path / "mitrace.zip", ROOT / "python"
    with zipfile.ZipFile(archive, "w") as zipped:
        for path in package.glob("mitrace/**/*"):
            if path.suffix in (".py", ".css", ".js"):
                zipped.write(path, path.relative_to(package))
    program = f"import sys; sys.path.insert(0, {str(archive)!r}); import mitrace.render.web.page"
    program += " as it; print(it.page(it.Header('title', '', ''), {}))"
    assert "class FlameGraph" in output_of(sys.executable, "-I", "-S", "-c", program)


@pytest.mark.parametrize("name", ["pprof", "perfetto"])
def test_binary_output_to_a_terminal_is_refused_before_anything_starts(name, tmp_path):
    witness = tmp_path / "started"
    screen, terminal = pty.openpty()
    command = [MITRACE, "faults", "--format", name, "--", "touch", witness]
    done = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True, check=False)
    os.close(screen)
    os.close(terminal)
    assert done.returncode == 2
    assert f"{name} is binary" in done.stderr
    assert not witness.exists()
