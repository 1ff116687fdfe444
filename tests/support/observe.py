"""Watching one staged incident with several commands at once, since staging it is slow."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

from tests.support.cli import Trace, verdicts
from tests.support.incidents import vmstat


def observe(victim, *commands, keep_as=None):
    """Runs the victim under each command. `.faults` and so on are the reports, `.truth` is the
    victim's own, and `.rise` is that of the kernel's counters. `keep_as` names a copy of it all.
    """
    # Every event is measured, so that what the tests compare are counts and not estimates.
    traces = [Trace(command, "-p", victim.pid, "--budget", "off") for command in commands]
    with ExitStack() as running, ThreadPoolExecutor() as pool:
        list(pool.map(running.enter_context, traces))
        before = vmstat()
        truth = victim.go()
        rise = vmstat() - before
        list(pool.map(lambda trace: trace.stop(signal.SIGINT), traces))
    reports = {command: trace.report for command, trace in zip(commands, traces)}
    if keep_as:
        name = f"{keep_as}-{os.environ['MITRACE_VM_KERNEL']}.json"
        kept = reports | {"truth": truth, "rise": rise}
        Path(os.environ["MITRACE_VM_OUT"], name).write_text(json.dumps(kept, indent=1))
    return SimpleNamespace(pid=victim.pid, truth=truth, rise=rise, **reports)


def findings(report):
    """The warnings and worse, in order, but for `cpu.waiting`: the tracers share the two CPUs."""
    return [id_ for id_ in verdicts(report, "warning") if id_ != "cpu.waiting"]
