"""One module a probe. Each loads its BPF object and turns what it gathers into tallies."""

from mitrace.trace.probes.base import Probe
from mitrace.trace.probes.faults import FaultsProbe
from mitrace.trace.probes.syscalls import SyscallsProbe
from mitrace.trace.probes.tcp import TcpProbe
from mitrace.trace.probes.thp import ThpProbe

PROBES: dict[str, type[Probe]] = {
    "faults": FaultsProbe,
    "thp": ThpProbe,
    "syscalls": SyscallsProbe,
    "tcp": TcpProbe,
}
