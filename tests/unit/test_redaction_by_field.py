"""`--redact` goes by what a field holds, so no name escapes it by looking harmless."""

import random
import re
import string
from fnmatch import fnmatchcase

import pytest
from mitrace.analysis.analyse import analyse
from mitrace.model.capture import Usage
from mitrace.model.stacks import Frame
from mitrace.probes.faults.tally import Faults
from mitrace.probes.tcp.tally import Tcp
from mitrace.probes.waits.kinds import cause_of
from mitrace.probes.waits.tally import Waits
from mitrace.store.redaction import redact

from tests.replays import replay
from tests.support import made_up
from tests.support.captures import loaded, records, saved, sealed
from tests.support.cli import mitrace
from tests.support.planted import all_formats, waiting_on
from tests.support.workload import ROOT

RECORDED = [
    *(replay.CAPTURES / replay.runs_of(scene)[0] for scene in replay.recorded()),
    *sorted((ROOT / "tests" / "samples").glob("*.mitrace")),
]
each_recorded = pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)


@pytest.mark.parametrize(
    "name", ["billing.sock", "run/billing", "@billing", "db.billing.ai", "billing.prod.svc:6379"]
)
def test_a_peer_goes_however_it_is_named(name, tmp_path):
    old = saved(made_up.capture(waiting_on(name, kind="answer"), probes=["waits"]), tmp_path / "a")
    mitrace("report", old, "--redact", "-o", tmp_path / "public")
    assert "billing" in all_formats(old)
    assert "billing" not in all_formats(tmp_path / "public")


def test_a_source_file_goes_wherever_it_is_named(tmp_path):
    process = waiting_on("0x10", kind="mutex")
    waits = process.view(Waits)
    sleeper = {"tid": 1, "comm": "app", "kind": "mutex", "object": "0x10", "length_ns": 1}
    waits.asleep = [sleeper | {"holder": None, "where": "flock ← load (my billing.php:3) ← main"}]
    for name in ("JS:*load lib/billing.js:3:9", "py::load:billing.py", "load@billing.rake:3"):
        waits.stacks[Frame(name, "jit"), cause_of("mutex")] = 10**6
    capture = redact(made_up.capture(process, probes=["waits"]))
    output = all_formats(saved(capture, tmp_path / "public"))
    assert "billing" not in output
    assert re.search(r"load \(path-\d:3\)", output)


# Where only mitrace or the kernel chooses the words.
TERMS = """
format histogram/* header/version header/probes header/target/kind header/options/probes
header/options/backend header/options/companions header/options/focus
header/context/companions/* header/context/thp/*
header/host/kernel header/host/arch header/host/cpu_model header/host/microcode
header/host/hypervisor header/host/mitigations/* header/host/boot_flags header/host/clocksource*
header/host/thp_* */calls/KEY */seccomp */defences */qdisc */congestion_control ending/reason
ending/companions/name ending/companions/command
"""
# Names of processes and threads stay, but not a host or a file in one.
PROGRAMS = "*/comm */group */by_pool/KEY */neighbours/KEY */others/KEY header/target/name"
LIKE_A_PLACE = ("db.{}.ai", "{}.prod.svc:53", "/srv/{}", "lib/{}.rb", "a {}.sock")
LIKE_ANYTHING = (*LIKE_A_PLACE, "{}", "@{}", "a {} (1)", "1 {}", "0x1{}", "{}:80", "é\n{}")
LIKE_A_SOURCE = ("f /srv/{}", "f {}.js:1:2", "{{closure:{}.php:3}}", "f https://{}/a", "f@{}.rb:1")


class Planter:
    """Goes through a capture's JSON, and knows nothing of what mitrace declares."""

    def __init__(self, seed):
        self._chance = random.Random(seed)
        self.mark = "zq" + "".join(self._chance.choices(string.ascii_lowercase, k=6))

    def plant(self, value, place=""):
        if isinstance(value, str):
            return self._text(value, place)
        if place == "interval/frames":
            return [self._frame(it) for it in value]
        if isinstance(value, list):
            return [self.plant(it, place) for it in value]
        if not isinstance(value, dict):
            return value
        if place.split("/")[-2:-1] == ["tables"]:
            inside = f"{place}/KEY"
            return {self._text(k, inside): self.plant(v, f"{place}/row") for k, v in value.items()}
        planted = {key: self.plant(it, f"{place}/{key}".lstrip("/")) for key, it in value.items()}
        return planted | self._undeclared(place)

    def _undeclared(self, place):
        if place.endswith("/facts") or place in ("header/host", "header/options", "header/context"):
            return {"later": {"name": self._marked(), "rows": [{self._marked(): 1}]}}
        return {"later": {self._marked(): {}}} if place.endswith("/tables") else {}

    def _text(self, text, place):
        if any(fnmatchcase(place, it) for it in TERMS.split()):
            return text
        if place.endswith("/where"):
            return f"{self._marked(LIKE_A_SOURCE)} ← g ({self._marked()}:3) ← main"
        if place.endswith("/function"):
            return self._marked(LIKE_A_SOURCE)
        is_program = any(fnmatchcase(place, it) for it in PROGRAMS.split())
        return self._marked(LIKE_A_PLACE if is_program else LIKE_ANYTHING)

    def _frame(self, frame):
        if isinstance(frame, str) or frame[1] in ("kernel", "marker"):
            return frame
        name = self._marked(LIKE_ANYTHING if frame[1] == "label" else LIKE_A_SOURCE)
        return [name, frame[1], self._marked(), 1, False]

    def _marked(self, forms=LIKE_ANYTHING):
        return self._chance.choice(forms).format(f"{self.mark}{self._chance.randrange(10**9)}")


@each_recorded
def test_a_mark_in_every_field_is_in_no_format(path, tmp_path):
    planter, lines = Planter(path.name), records(path)
    planted = [planter.plant(line) for line in lines]
    (tmp_path / "planted").write_bytes(sealed(planted))
    capture = loaded(tmp_path / "planted")
    assert planter.mark in capture.header.host["hostname"]
    output = all_formats(saved(redact(capture), tmp_path / "public"))
    assert not re.findall(f".{{0,60}}{planter.mark}", output)[:3]


@pytest.mark.parametrize("kind", ["cgroup", "unit", "container", "pod", "later"])
def test_where_it_runs_goes(kind, tmp_path):
    process = waiting_on("/data/file")
    usage = process.view(Usage)
    usage.container = usage.unit = usage.memory_limit_file = "billing"
    process.tallies["tcp"] = made_up.usage()
    process.view(Tcp).senders["billing"].count = 1
    capture = made_up.capture(process, probes=["waits"], notes=["A trace of billing."])
    capture.header.target = {"kind": kind, "name": "billing"}
    capture.intervals[0].notes.append("billing")
    assert "billing" not in all_formats(saved(redact(capture), tmp_path / "public"))


@each_recorded
def test_the_verdicts_and_the_notes_stay(path):
    def findings(capture):
        report = analyse(capture)
        verdicts = [(it.id, it.level, it.pids, it.lost_ns) for it in report.verdicts]
        return verdicts, {it for it in report.quality["notes"] if "by numbers" not in it}

    capture = loaded(path)
    assert findings(redact(capture)) == findings(capture) == findings(redact(redact(capture)))
    assert capture == loaded(path), "redaction changed what it was given"


def test_what_advice_and_blame_go_by_stays():
    process = waiting_on("/tmp/sess_MASKED-1")
    process.view(Waits).stacks.clear()
    code = (
        Frame("checkout", "php", "/srv/shop.php", 3),
        Frame("lock", "php", "/srv/vendor/a.php", 9),
    )
    process.view(Waits).stacks[(*code, cause_of("file_lock"))] = 10**9
    process.tallies["faults"] = made_up.faults(anon=1)
    for memory in ("heap", "/dev/shm/billing"):
        process.view(Faults).memory[memory].cost_ns = 1
    process.view(Usage).memory_high_file = "/sys/fs/cgroup/billing/memory.high"

    report = analyse(redact(made_up.capture(process, probes=["waits"])))
    assert "session_write_close()" in report.verdicts[0].action
    assert re.search(r"lock ← checkout \(path-\d:3\)", report.verdicts[0].evidence[-1])

    (interval,) = redact(made_up.capture(process, 1)).intervals
    (redacted,) = interval.processes.values()
    assert re.fullmatch(
        r"heap /dev/shm/path-\d", " ".join(redacted.tally("faults").tables["memory"])
    )
    # Root is told to write to it, which anywhere else would make a file.
    file = redacted.view(Usage).memory_high_file
    assert re.fullmatch(r"/sys/fs/cgroup/path-\d/memory.high", file)
