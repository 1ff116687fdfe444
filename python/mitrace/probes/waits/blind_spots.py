"""Waits that no thread sleeps through and no socket shows, known by the code that has them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mitrace.analysis.causes import unclear
from mitrace.analysis.service import service_of
from mitrace.analysis.subject import Subject
from mitrace.model.account import BEHIND_ANY_SLEEP, Topic
from mitrace.model.remedy import Remedy, command
from mitrace.model.report import Verdict
from mitrace.probes.waits.tally import Waits

SHARED_CALLS = re.compile(
    r"http2ClientConn\b|http2\.\(\*ClientConn\)|transport\.\(\*http2Client\)"  # Go
    r"|io\.grpc\.internal\.ClientCallImpl|okhttp3\.internal\.http2\.|Http2Connection\b"  # Java
    r"|ClientHttp2Session\b|grpc_completion_queue_(next|pluck)\b"  # Node; gRPC's C core
)
VIRTUAL_THREADS = re.compile(r"\bVirtualThread\b|\bvm\.Continuation\b")


def signs(subject: Subject) -> Iterator[Verdict]:
    """A server's requests are timed whatever they wait for, so it needs neither."""
    stacks = (stack for it in subject.process.tallies.values() for stack in it.stacks)
    functions = " ".join({frame.name for stack in stacks for frame in stack})
    if subject.view(Waits).peers and SHARED_CALLS.search(functions) and not _serves(subject):
        summary = (
            f"{subject.name}'s calls share a connection, as in HTTP/2 and gRPC. mitrace cannot "
            "tell whether a slow one hides among quick ones."
        )
        there = Remedy("Look at the client's own timings, or at the peer's.")
        yield _unclear(subject, summary, there, ("peers",))
    if VIRTUAL_THREADS.search(functions) and not _serves(subject):
        summary = f"mitrace cannot tell what {subject.name}'s parked virtual threads wait for."
        dump = command("jcmd", subject.pid, "Thread.dump_to_file", "threads.txt")
        yield _unclear(subject, summary, Remedy("List their stacks.", dump), BEHIND_ANY_SLEEP)


def _serves(subject: Subject) -> bool:
    return bool((service := service_of(subject)) and service.is_its_work)


def _unclear(subject: Subject, summary: str, remedy: Remedy, topics: tuple[Topic, ...]) -> Verdict:
    return Verdict(
        unclear.ID, "info", Waits.name, subject.pids, 0, summary, [], [remedy], topics=topics
    )
