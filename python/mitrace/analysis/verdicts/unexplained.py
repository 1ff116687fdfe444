"""`unexplained`: the kernel's own counters show trouble that no probe accounts for."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from mitrace.analysis.causes.scales import NOTICEABLE, SOME, STALL_NS, SUSTAINED
from mitrace.analysis.subject import Subject
from mitrace.model.kernel_counts import KernelCounts, Scope
from mitrace.model.remedy import Command, Remedy, command
from mitrace.model.report import Level, Verdict
from mitrace.probe import Trouble
from mitrace.registry import reporting
from mitrace.units import duration, percent, plural, ratio

# The shares of the trace from which pressure leaves its causes in doubt, and is an alarm. A probe
# would warn of a stall for memory that is noticeable. Waiting for a disk is ordinary work.
PRESSURE_SHARES = {
    "memory": (NOTICEABLE.warning, SUSTAINED.warning),
    "io": (SOME.critical, SOME.critical),
}
LOSS_SHARE = 0.02
MIN_SEGMENTS = {"retransmits": 5, "out_of_order": 20}


class Sign(NamedTuple):
    counter: Trouble
    amount: int
    words: str
    place: str
    scope: Scope
    level: Level = "warning"


def judge(target: Subject) -> Iterator[Verdict]:
    """The probes that should have accounted for some of it can rule nothing out."""
    probes = list(map(reporting, target.header.probes))
    for sign in _unaccounted(target):
        if not sign.scope.shared:
            pids = _pids(target, sign.scope)
            yield Verdict(
                "unexplained",
                sign.level,
                "any",
                pids,
                sign.amount if sign.counter.endswith("_ns") else 0,
                f"The kernel counted {sign.words} in {target.name}'s {sign.place}, which no probe "
                "accounts for.",
                remedies=_next_steps(sign.counter, pids[0]),
                topics={
                    t for it in probes if sign.counter in it.explains(target) for t in it.topics
                },
            )


def _next_steps(counter: Trouble, pid: int) -> list[Remedy]:
    inside = partial(command, "nsenter", "-t", pid, "-n")
    everything = command("mitrace", "triage", "-p", pid, "--budget", "off")
    look = Remedy("Look with every probe, at every event.", everything)
    return {
        "memory_stall_ns": [Remedy("Compare the cgroup's memory.current with its limits."), look],
        "io_stall_ns": [Remedy("See which disk is busy.", Command("iostat -x 1")), look],
        "oom_kills": [Remedy("See what was killed, and why.", Command("dmesg | grep -i oom"))],
        "retransmits": [Remedy("See which connections.", inside("ss", "-ti")), look],
        "out_of_order": [
            Remedy("Trace the sender, and look at the drops here.", inside("ip", "-s", "link")),
            Remedy("See the firewall's rules.", inside("nft", "list", "ruleset")),
        ],
        "listen_overflows": [Remedy("See which queue is full.", inside("ss", "-lt")), look],
    }[counter]


def notes(target: Subject) -> list[str]:
    """Trouble that may be somebody else's raises no alarm."""
    return [
        f"The kernel counted {sign.words} in a {sign.place} that {target.name} shares with others."
        for sign in _unaccounted(target)
        if sign.scope.shared and sign.level != "info"
    ]


def _pids(target: Subject, scope: Scope) -> list[int]:
    return [pid for pid in target.pids if pid in (scope.pids or ())]


def _unaccounted(target: Subject) -> Iterator[Sign]:
    seen = set()
    for sign in _signs(target):
        accounts = (reporting(probe).explains(target) for probe in target.header.probes)
        explained = sum(account.get(sign.counter, 0) for account in accounts)
        if _pids(target, sign.scope) and 2 * explained < sign.amount and sign.words not in seen:
            seen.add(sign.words)
            yield sign


def _signs(target: Subject) -> Iterator[Sign]:
    counts = target.system(KernelCounts)
    for _, cgroup in counts.cgroups.items():
        stalls: tuple[tuple[Trouble, int, str], ...] = (
            ("memory_stall_ns", cgroup.memory_stall_ns, "memory"),
            ("io_stall_ns", cgroup.io_stall_ns, "io"),
        )
        for counter, stall_ns, resource in stalls:
            in_doubt_ns, alarm_ns = (it * target.duration_ns for it in PRESSURE_SHARES[resource])
            if stall_ns >= max(STALL_NS.warning, in_doubt_ns):
                words = f"{duration(stall_ns)} of stalls ({resource}.pressure)"
                level: Level = "warning" if stall_ns >= alarm_ns else "info"
                yield Sign(counter, stall_ns, words, "cgroup", cgroup, level)
        if kills := cgroup.oom_kills:
            yield Sign("oom_kills", kills, f"{plural(kills, 'OOM kill')}", "cgroup", cgroup)
    for _, network in counts.namespaces.items():
        losses: tuple[tuple[Trouble, int, int, str], ...] = (
            ("retransmits", network.retransmits, network.sent, "sent again (RetransSegs)"),
            ("out_of_order", network.out_of_order, network.received, "out of order (TCPOFOQueue)"),
        )
        for counter, segments, of_all, what in losses:
            if segments >= max(MIN_SEGMENTS[counter], LOSS_SHARE * of_all):
                words = f"{percent(ratio(segments, of_all))} of TCP segments {what}"
                yield Sign(counter, segments, words, "network namespace", network)
        if drops := network.listen_overflows:
            words = f"{plural(drops, 'connection')} turned away (ListenOverflows)"
            yield Sign("listen_overflows", drops, words, "network namespace", network)
