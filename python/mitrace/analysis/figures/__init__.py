"""One module a probe, each turning a subject's tally into that probe's part of the JSON."""

from collections.abc import Callable

from mitrace.analysis.figures import faults, syscalls, tcp, thp
from mitrace.analysis.subject import Subject
from mitrace.model.tally import Json

PER_PROCESS: dict[str, Callable[[Subject], Json]] = {
    "faults": faults.figures,
    "thp": thp.figures,
    "syscalls": syscalls.figures,
    "tcp": tcp.figures,
}

# What belongs to no one process, for the probes that have any. The subject is the whole target.
SYSTEM: dict[str, Callable[[Subject], Json]] = {
    "thp": thp.system,
    "syscalls": syscalls.system,
    "tcp": tcp.system,
}
