"""Captures with chosen names in them, and all that mitrace makes of a capture."""

import gzip

from mitrace.analysis.analyse import analyse
from mitrace.model.tally import Tally
from mitrace.probes.waits.kinds import cause_of
from mitrace.probes.waits.tally import Waits
from mitrace.render import FORMATS, render
from mitrace.store.reader import open_capture
from mitrace.units import MS

from tests.support import made_up


def waiting_on(*names, kind="file_lock", comm="app"):
    """A process that waits on these for 900 ms of a second, in equal parts."""
    waits = Waits(Tally())
    waits.time_ns[kind] = waits.cost_ns = 900 * MS
    for name in names:
        waits.on[kind][name].cost_ns += 900 * MS // len(names)
        waits.on[kind][name].latency.add(150 * MS, 2)
    waits.stacks[(*made_up.stack("main", "work"), cause_of(kind))] = 900 * MS
    return made_up.process(comm, waits=waits.tally, usage=made_up.usage(100 * MS))


def all_formats(path):
    """The capture itself and its report in each format, as one text."""
    with open_capture(path) as capture:
        report = analyse(capture, in_full=True)
    outputs = {name: render(report, name, lines=True) for name in FORMATS}
    outputs |= {"capture": gzip.decompress(path.read_bytes())}
    outputs |= {"pprof": gzip.decompress(outputs["pprof"])}
    return "\n".join(
        it if isinstance(it, str) else it.decode(errors="replace") for it in outputs.values()
    )
