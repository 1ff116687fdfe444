"""Finding out what can be traced here, by attaching every probe with nothing to trace."""

from __future__ import annotations

import shutil

from mitrace import __version__
from mitrace.errors import CannotTraceError
from mitrace.host import companions, obstacles, thp
from mitrace.host.facts import host_facts
from mitrace.host.target import nothing
from mitrace.model.capture import Header
from mitrace.model.checkup import Checkup, ProbeHealth
from mitrace.probes import PROBES
from mitrace.trace.backend import Options
from mitrace.trace.core import CoreBackend


def check_up() -> Checkup:
    # A trace names only the first that it meets. Here, curing one must not uncover the next.
    found = (obstacles.missing_btf(), obstacles.lockdown(), obstacles.missing_privilege())
    checkup = Checkup(host_facts(), thp.context(), [it._asdict() for it in found if it])
    checkup.tools = {"bpftrace": shutil.which("bpftrace") and "bpftrace", **companions.installed()}
    header = Header(__version__, 0, [], {}, {}, checkup.host)
    refusals = _rehearse(header)
    for name in PROBES:
        if name in refusals:
            checkup.probes[name] = ProbeHealth(False, str(refusals[name]))
            continue
        gaps = {
            path: why
            for path, why in header.unavailable.items()
            if path.partition(".")[0] not in set(PROBES) - {name}
        }
        checkup.probes[name] = ProbeHealth(True, unavailable=gaps)
    reasons = tuple(map(str, refusals.values()))
    checkup.notes = [note for note in header.notes if not note.endswith(reasons)]
    return checkup


def _rehearse(header: Header) -> dict[str, CannotTraceError]:
    backend = CoreBackend(nothing(), Options(list(PROBES)))
    try:
        backend.attach(header)
    except CannotTraceError as error:
        return dict.fromkeys(PROBES, error) | backend.refusals
    finally:
        backend.close()
    return backend.refusals
