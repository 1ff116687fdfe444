"""Verdicts on transparent huge pages."""

from __future__ import annotations

from mitrace.analysis.subject import Subject
from mitrace.analysis.verdicts.common import confirm

DEFRAG = "/sys/kernel/mm/transparent_hugepage/defrag"


def compaction_advice(subject: Subject, probe: str) -> str:
    now = subject.header.host.get("thp_defrag")
    return (
        f"`echo defer > {DEFRAG}` (now: {now}). Price: fewer huge pages at first. "
        f"Undo: write {now} back. {confirm(subject, probe)}"
    )
