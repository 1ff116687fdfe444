"""Whose ledgers are judged, what that rules out, and the order of the verdicts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import filterfalse

from mitrace.analysis.bookkeeping import ledger_of
from mitrace.analysis.brief import is_sum_of_brief
from mitrace.analysis.causes import unclear
from mitrace.analysis.service import service_of
from mitrace.analysis.subject import Subject
from mitrace.analysis.verdicts import grading, speculation, unexplained, visibility
from mitrace.analysis.verdicts.harm import Harm
from mitrace.model.account import Topic
from mitrace.model.capture import ProcessKey, Usage
from mitrace.model.report import LEVELS, Hit, Verdict
from mitrace.registry import reporting
from mitrace.units import duration

MAX_VERDICTS_PER_ID = 5


def judge(target: Subject, brief: Iterable[Verdict] = ()) -> list[Verdict]:
    """Every verdict on the target, by level and then by time lost.

    `brief` are those on a part of the trace. They stand where the whole shows less.
    """
    if not target.keys:
        return [visibility.nothing_seen(target)]
    found = _search(target)
    graver = [v for v in brief if not any(it.id == v.id and it.reaches(v.level) for it in found)]
    found = [it for it in found if all(it.id != verdict.id for verdict in graver)] + graver
    found += [*unexplained.judge(target), *visibility.blind_spots(target)]
    cleared, speaking = set(ruled_out(target, found)), {verdict.probe for verdict in found}
    quiet = (reporting(probe) for probe in target.header.probes if probe not in speaking)
    found += filter(None, (it.all_clear(target) for it in quiet if cleared.issuperset(it.topics)))
    if (service := service_of(target)) and not service.is_idle:
        for verdict in found:
            verdict.requests = verdict.requests or Hit()
    return _ranked(found)


def ruled_out(target: Subject, verdicts: Iterable[Verdict]) -> list[Topic]:
    """What was measured, and is neither blamed nor left in doubt by any verdict."""
    in_doubt = {topic for verdict in verdicts for topic in verdict.topics}
    measured = (topic for probe in target.header.probes for topic in reporting(probe).topics)
    return [topic for topic in measured if target.keys and topic not in in_doubt]


def _search(target: Subject) -> list[Verdict]:
    """Workers that share a name and a container are judged as one. Then each is judged alone, so
    that healthy siblings cannot hide it, and last all together, so that a spread-out loss cannot.
    """
    by_name: defaultdict[tuple[str, str | None], list[ProcessKey]] = defaultdict(list)
    for key in target.keys:
        process = target.trace.processes[key]
        by_name[process.comm, process.view(Usage).container].append(key)

    found: list[Verdict] = []
    for keys in by_name.values():
        harm = Harm(target.part(keys))
        group = _ask(target.part(keys), harm)
        sick: defaultdict[str, dict[ProcessKey, Verdict]] = defaultdict(dict)
        for key in filterfalse(is_sum_of_brief, keys) if len(keys) > 1 else []:
            for id_, verdict in _ask(target.part([key]), harm).items():
                if id_ not in group or not group[id_].reaches(verdict.level):
                    sick[id_][key] = verdict
        for id_, alone in sick.items():
            together = _ask(target.part(list(alone)), harm).get(id_)
            worst = max(filter(None, [together, *alone.values()]), key=_severity)
            if id_ in group and (rest_ns := group[id_].lost_ns - worst.lost_ns) > worst.lost_ns:
                worst.summary += f" Others of that name lose {duration(rest_ns)} more to it."
            group[id_] = worst
        found += group.values()

    for id_, whole in _ask(target, Harm(target)).items() if len(by_name) > 1 else ():
        parts = [it for it in found if it.id == id_]
        # It speaks for all if most of the loss lies outside the groups that stood out.
        is_spread = 2 * sum(it.lost_ns for it in parts) < whole.lost_ns
        if is_spread or not any(it.reaches(whole.level) for it in parts):
            found = [it for it in found if it.id != id_ or not whole.reaches(it.level)] + [whole]
    return found


def _ask(subject: Subject, harm: Harm) -> dict[str, Verdict]:
    """The subject's verdicts: of each id, the gravest."""
    verdicts: dict[str, Verdict] = {}
    for verdict in sorted(_raised(subject, harm), key=_severity, reverse=True):
        kept = verdicts.setdefault(verdict.id, verdict)
        kept.topics = {*kept.topics, *verdict.topics}
    return verdicts


def _raised(subject: Subject, harm: Harm) -> Iterator[Verdict]:
    yield from harm.verdicts(subject, list(grading.findings(subject, ledger_of(subject))))
    for probe in subject.header.probes:
        yield from reporting(probe).signs(subject)
    yield from speculation.signs(subject)


def _severity(verdict: Verdict) -> tuple[int, bool, int, bool]:
    """What requests are seen to lose comes before what threads do."""
    is_felt = bool(verdict.requests and verdict.requests.share)
    return LEVELS.index(verdict.level), is_felt, verdict.lost_ns, verdict.id != unclear.ID


def _ranked(verdicts: list[Verdict]) -> list[Verdict]:
    by_id: defaultdict[str, list[Verdict]] = defaultdict(list)
    for verdict in sorted(verdicts, key=_severity, reverse=True):
        by_id[verdict.id].append(verdict)
    kept = []
    for id_, alike in by_id.items():
        # Most programs of a host have some thread that sleeps on a timer or a pipe.
        most = 1 if id_ == unclear.ID else MAX_VERDICTS_PER_ID
        kept += alike[:most]
        if rest := alike[most:]:
            kept[-1].facts.append(f"So too with {len(rest)} more of its groups of processes.")
            kept[-1].topics = {topic for it in alike[most - 1 :] for topic in it.topics}
    return sorted(kept, key=_severity, reverse=True)
