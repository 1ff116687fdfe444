"""The last minutes in memory, which become an incident, with what follows, at an alarm.

It tells the time by the intervals that it is given.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from mitrace.analysis.alarm import WINDOW_NS, Alarm
from mitrace.model.capture import Ending, Header, Interval
from mitrace.model.report import LEVELS, Level
from mitrace.model.trigger import WATCH, Trigger
from mitrace.store.backlog import MAX_BACKLOG_BYTES, Backlog
from mitrace.units import utc
from mitrace.watch.capture_file import packed_header
from mitrace.watch.cooldown import Cooldown
from mitrace.watch.draft import ENDING_BYTES
from mitrace.watch.healthy import Healthy
from mitrace.watch.incident import Incident, Lead
from mitrace.watch.saver import Saver

BASELINE_SHARE_OF_CAP = 0.1  # a larger baseline is compared with, but not saved


Severity = tuple[int, int]  # a verdict's place in LEVELS, and the time lost


class Timing(NamedTuple):
    before_ns: int
    after_ns: int
    cooldown_ns: int


@dataclass
class _Recording:
    incident: Incident
    severity: Severity  # of the verdict that it is named for
    size_bytes: int  # that its file will have
    until_ns: int = 0


class Recorder:
    def __init__(self, header: Header, level: Level, timing: Timing, saver: Saver) -> None:
        self._header, self._timing, self._saver = header, timing, saver
        self._now_ns = header.started_ns
        self._alarm, self._healthy = Alarm(header, level), Healthy(header)
        self._cooldown = Cooldown(timing.cooldown_ns)
        # Half of the cap is left for what follows the trigger.
        self._backlog = Backlog(timing.before_ns, min(MAX_BACKLOG_BYTES, saver.cap_bytes // 2))
        self._recording: _Recording | None = None

    def add(self, interval: Interval, asked: bool) -> None:
        """`asked` is whether SIGUSR1 came meanwhile."""
        packed = self._backlog.add(interval)
        self._now_ns = packed.end_ns
        self._healthy.add(interval, packed.member)
        self._alarm.add(interval)
        self._append(packed.member)
        self._consider(self._alarm.due, asked)
        if self._recording and self._now_ns >= self._recording.until_ns:
            self._end(Ending("duration"))
        self._saver.work(self._now_ns)

    def close(self, ending: Ending, asked: bool) -> None:
        # The last seconds may be the ones in which the target died.
        if self._backlog.intervals:
            self._consider(True, asked)
        self._end(ending if ending.reason else Ending("exit"))

    def _consider(self, judging: bool, asked: bool) -> None:
        if judging:
            findings = self._alarm.check()
            if self._alarm.saw_sickness:
                self._healthy.spoil()
            news = self._cooldown.news(findings, self._now_ns)
            if news or self._recording:
                self._cooldown.note_saved(findings)
            if news:
                verdict, _, trigger = news[0]
                self._trigger(trigger, (LEVELS.index(verdict.level), verdict.lost_ns))
        if asked:
            now_ns = self._now_ns
            self._trigger(Trigger("signal", "SIGUSR1 came.", now_ns - WINDOW_NS, now_ns), (0, 0))

    def _trigger(self, trigger: Trigger, severity: Severity) -> None:
        """Starts a capture, or makes the one under way longer."""
        if not (it := self._recording):
            self._begin(trigger, severity)
        elif severity > it.severity:
            # A report judges again only the seconds that the header names.
            lead = self._lead(trigger, it.incident.lead.header.started_ns)
            it.incident.triggers.append(lead.trigger)
            it.incident.lead, it.severity = lead, severity
        elif trigger.id != "signal" or all(one.id != "signal" for one in it.incident.triggers):
            it.incident.triggers.append(trigger)
        if self._recording:
            self._recording.until_ns = self._now_ns + self._timing.after_ns

    def _begin(self, trigger: Trigger, severity: Severity) -> None:
        past = self._backlog.intervals
        lead = self._lead(trigger, past[0].start_ns)
        incident = Incident(lead, [lead.trigger], self._baseline())
        if not self._saver.accept(incident, sum(len(it.member) for it in past)):
            self._cooldown.start(self._now_ns)
            return
        size_bytes = len(packed_header(lead.header)) + ENDING_BYTES
        self._recording = _Recording(incident, severity, size_bytes)
        for packed in past:
            self._append(packed.member)

    def _lead(self, trigger: Trigger, started_ns: int) -> Lead:
        trigger = self._healthy.explained(trigger, self._alarm.intervals)
        context = {"trigger": trigger.id, "from_ns": trigger.from_ns, "to_ns": trigger.to_ns}
        note = f"`mitrace watch` saved this at {utc(trigger.to_ns)}, on {trigger.id}."
        header = replace(
            self._header,
            started_ns=started_ns,
            context=self._header.context | {WATCH: self._header.context.get(WATCH, {}) | context},
            notes=[*filter(None, [trigger.difference]), *self._header.notes, note],
        )
        return Lead(trigger, header)

    def _baseline(self) -> tuple[Header, list[bytes]] | None:
        kept = self._healthy.kept
        if not kept or sum(map(len, kept.members)) > BASELINE_SHARE_OF_CAP * self._saver.cap_bytes:
            return None
        return replace(self._header, started_ns=kept.start_ns), kept.members

    def _append(self, member: bytes) -> None:
        if not (it := self._recording):
            return
        it.size_bytes += len(member)
        if it.size_bytes > self._saver.cap_bytes:
            self._end(Ending("duration"), ", ended early by --max-disk")
        elif not self._saver.append(it.incident, member):
            self._end(Ending("duration"), ", ended early because no more could wait in memory")

    def _end(self, ending: Ending, remark: str = "") -> None:
        if self._recording:
            self._recording.incident.remark = remark
            self._recording.incident.ending = ending
            self._recording = None
            self._cooldown.start(self._now_ns)
