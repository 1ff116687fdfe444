"""Watching one staged incident with several commands at once, since staging it is slow."""

import json
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

from tests.support.cli import Trace, cure_and_undo, mitrace, verdict, verdicts
from tests.support.incidents import vmstat


def observe(victim, *commands):
    """Runs the victim under each command. `.faults` and so on are the reports, `.captures` has
    their files, `.truth` is the victim's own account, and `.rise` that of the kernel's counters.
    """
    folder = Path(tempfile.mkdtemp())
    captures = {command: folder / f"{command}.mitrace" for command in commands}
    # Every event is measured, so that what the tests compare are counts and not estimates.
    traces = [Trace(it, "-p", victim.pid, "--budget", "off", "-o", captures[it]) for it in commands]
    with ExitStack() as running, ThreadPoolExecutor() as pool:
        list(pool.map(running.enter_context, traces))
        before = vmstat()
        truth = victim.go()
        rise = vmstat() - before
        list(pool.map(lambda trace: trace.stop(signal.SIGINT), traces))
    reports = {command: trace.report for command, trace in zip(commands, traces)}
    return SimpleNamespace(pid=victim.pid, truth=truth, rise=rise, captures=captures, **reports)


def findings(report):
    """The warnings and worse, in order, but for `cpu.waiting`: the tracers share the two CPUs."""
    return [id_ for id_ in verdicts(report, "warning") if id_ != "cpu.waiting"]


def compared(before, after):
    """The comparison of two captures or folders, with its metrics and host changes by name."""
    found = json.loads(mitrace("compare", "--json", before, "--vs", after).stdout)
    for key in ("metrics", "host_changes"):
        found[key] = {it["name"]: it for it in reversed(found[key])}
    return found


def check_advice(id_, stage):
    """Runs it as printed. `stage` stages the incident under today's settings, and reports on it."""
    cure, undo = cure_and_undo(verdict(stage(), id_))
    cure()
    assert id_ not in verdicts(stage(), "warning")
    undo()
    assert verdict(stage(), id_)["level"] in ("warning", "critical")
