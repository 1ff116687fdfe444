"""The manual's sample output is what mitrace prints, and its links lead somewhere.

A sample is a `console` block under a comment. That gives the arguments which print it, perhaps the
paragraphs of the output to keep, and what it shows: words that must be both in the sample and in
the paragraph above it. The block's first line is the prompt, and is kept.

    <!-- sample: report tests/samples/v1.mitrace | paragraphs 1 3 | shows KPTI off; fill_cache -->

To write the samples again: `.venv/bin/python -m tests.unit.test_docs`.
"""

import re
import shlex
import subprocess
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from mitrace.cli.main import COMMANDS, build_parser
from mitrace.metrics.catalogue import OF_ANY_PROBE
from mitrace.probes import PROBES
from mitrace.registry import reporting

from tests.support.cli import mitrace
from tests.support.workload import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)

SAMPLE = re.compile(
    r"^(?P<opening><!-- sample: (?P<arguments>[^|\n]+?)(?: \| paragraphs (?P<shown>[\d ]+))?"
    r" \| shows (?P<promises>[^\n]+) -->\n```console\n\$ [^\n]*\n)(?P<output>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
# A sample's comment, or a line by which a report or a comparison is known.
SIGN_OF_SAMPLE = re.compile(
    r"<!-- sample|from \d\d:\d\d:\d\d UTC$|^ *(?:OK|INFO|WARNING|CRITICAL)  ", re.MULTILINE
)
MOST_PAGES = 20
# What a newcomer cannot be expected to know.
SPELT_OUT = {
    "KPTI": "kernel page-table isolation",
    "PCID": "process-context identifiers",
    "SACK": "selective acknowledgement",
    "vDSO": "virtual dynamic shared object",
    "THP": "transparent huge pages",
}


def refreshed(text):
    def printed(sample):
        output = mitrace(*shlex.split(sample["arguments"]), cwd=ROOT).stdout
        paragraphs = output.rstrip("\n").split("\n\n")
        if sample["shown"]:
            paragraphs = [paragraphs[int(number) - 1] for number in sample["shown"].split()]
        return sample["opening"] + "\n\n".join(paragraphs) + "\n```"

    return SAMPLE.sub(printed, text)


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    spans = [span for block in parsed(page) for span in block.children or []]
    targets = (span.attrs.get("href") or span.attrs.get("src") for span in spans)
    return list(filter(None, targets))


def words(text):
    return " ".join(text.replace("`", "").lower().split())


def anchors(page):
    """As GitHub makes them from headings."""
    blocks = parsed(page)
    headings = [text for tag, text in zip(blocks, blocks[1:]) if tag.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", it.content.lower()).replace(" ", "-") for it in headings}


def leads_somewhere(page, link):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    return target.exists() and (not url.fragment or url.fragment in anchors(target))


@each_page
def test_its_samples_are_what_mitrace_prints(page):
    text = page.read_text()
    assert text == refreshed(text), "run `.venv/bin/python -m tests.unit.test_docs`"


@each_page
def test_each_sample_shows_what_the_text_above_it_promises(page):
    text = page.read_text()
    for sample in SAMPLE.finditer(text):
        above = text[: sample.start()].rstrip().rpartition("\n\n")[2]
        for promise in sample["promises"].split("; "):
            assert words(promise) in words(above)
            assert words(promise) in words(sample["output"])


@each_page
def test_every_report_in_it_is_a_checked_sample(page):
    assert not SIGN_OF_SAMPLE.findall(SAMPLE.sub("", page.read_text()))


@each_page
def test_its_links_lead_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in links(PAGES[0])}
    assert set(PAGES[1:]) <= linked


def test_the_manual_stays_short():
    assert len(PAGES) <= MOST_PAGES


def test_every_page_that_the_source_names_is_there():
    folders = ["bpf", "deploy", "docs/schema", "python", "scripts", "tests", "tools"]
    search = ["grep", "-rIohE", r"docs/[a-z_-]+\.md(#[a-z-]+)?", "--exclude-dir=target"]
    found = subprocess.check_output([*search, *folders, "Makefile", "pyproject.toml"], cwd=ROOT)
    assert [it for it in found.decode().split() if not leads_somewhere(PAGES[0], it)] == []


@each_page
def test_it_spells_out_its_abbreviations(page):
    text = page.read_text()
    used = [it for it in SPELT_OUT if re.search(rf"\b{it}\b", text)]
    assert [it for it in used if SPELT_OUT[it] not in words(text)] == []


def test_it_names_every_command_flag_and_verdict():
    (commands,) = [it.choices for it in build_parser()._actions if isinstance(it.choices, dict)]
    flags = {flag for it in commands.values() for flag in it._option_string_actions}
    catalogues = [OF_ANY_PROBE, *(reporting(it).metrics for it in PROBES)]
    ids = {id_ for it in catalogues for id_ in it.verdicts}
    manual = " ".join(page.read_text() for page in PAGES[2:])
    named = set(re.findall(r"[\w-]+(?:\.[\w-]+)?", manual))
    assert {*COMMANDS, *flags, *ids} - named <= {"-h", "--help"}


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(refreshed(path.read_text()))
