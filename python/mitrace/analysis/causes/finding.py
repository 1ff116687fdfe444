"""Some rows of a ledger that the judge has graded, and the verdict that is written from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mitrace.analysis.causes import phrases
from mitrace.analysis.causes.scales import Share
from mitrace.analysis.ledger import Ledger, Row, by_stack, total_ns
from mitrace.analysis.subject import Subject
from mitrace.model.report import Culprit, Level, Verdict
from mitrace.units import duration, percent


@dataclass
class Finding:
    subject: Subject
    ledger: Ledger
    rows: Sequence[Row]
    lead: Row  # the one that the verdict names, and gives the remedies for
    level: Level
    share: Share | None  # that earned the level; None if one long stall did
    is_usual: bool = False  # whether its waits are each too quick for an alarm
    excuse: str = ""  # why a share so large is no alarm

    @property
    def lost_ns(self) -> int:
        return total_ns(self.rows)

    @property
    def doing(self) -> str:
        return phrases.doing(self.lead)

    @property
    def explanation(self) -> str:
        return phrases.holding(self.lead) or self.lead.cause.explain(self)

    @property
    def spends(self) -> str:
        """The plain summary, without its full stop."""
        name, lead, share = self.subject.name, self.lead, self.share
        if not share:
            return f"{name} stalls for up to {duration(lead.longest_ns)} at a time, {self.doing}"
        words = lead.cause.doing, lead.object
        alike_ns = total_ns(it for it in self.rows if (it.cause.doing, it.object) == words)
        much = f"{percent(share.value)} of {share.of}"
        if alike_ns >= phrases.NEARLY_ALL * self.lost_ns:
            return f"{name} spends {much} {self.doing}"
        loses = "loses" if lead.cause.holds_up else "sleeps for"
        return f"{name} {loses} {much}, {percent(alike_ns / self.lost_ns)} of that {self.doing}"

    def verdict(self) -> Verdict:
        cause, subject, verdict = self.lead.cause, self.subject, self.without_summary()
        summary = cause.say(self) if cause.say else f"{self.spends}."
        verdict.summary = " ".join(filter(None, [summary, self.explanation, self.excuse]))
        # Time that is not known to have held work up is not known to be lost.
        if lost_ns := self.lost_ns * cause.holds_up:
            verdict.lost_ns = lost_ns
            verdict.facts.append(f"{duration(lost_ns)} lost in {duration(subject.duration_ns)}.")
        if longest_ns := max(row.longest_ns for row in self.rows):
            verdict.facts.append(f"The longest took {duration(longest_ns)}.")
        verdict.facts += cause.facts(self)
        return verdict

    def without_summary(self) -> Verdict:
        """It has its cause, its code and its remedies, and no figures."""
        cause = self.lead.cause
        stacks = by_stack(row for row in self.rows if row.cause.name == cause.name)
        # The kernel's own counters are no probe's, and go by the first word of their id.
        family, dot, _ = cause.verdict.partition(".")
        return Verdict(
            cause.verdict,
            self.level,
            self.lead.probe or (family if dot else "any"),
            self.subject.pids,
            0,
            "",
            [],
            cause.advise(self),
            Culprit(cause.part, self.lead.object or None, phrases.own_function(stacks)),
            phrases.where(stacks),
            {topic for row in (self.lead, *self.rows) for topic in row.cause.topics},
            holder=phrases.where_it_is_held(self.lead),
        )
