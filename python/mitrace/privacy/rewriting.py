"""Passing all the text of a capture through a function that is told what each piece holds.

The names of probes, counters, histograms and tables are left alone: they come from mitrace's code.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from mitrace.model.capture import Ending, Header, Interval, Process, ProcessKey
from mitrace.model.holds import NUMBER, Form, Holds, Text
from mitrace.model.stacks import REMEMBERED_FRAMES, Frame, Stack
from mitrace.model.tally import OTHER_ROWS, Tally
from mitrace.model.views import TallyView
from mitrace.privacy import fields

REMEMBERED_TEXTS = 1 << 14

Rows = defaultdict[str, Tally]


class Rewriter:
    """It changes nothing that it is given, and copies only the tallies that differ.

    Rows, stacks and processes that end up with one name are added up.
    """

    def __init__(self, rewrite: Callable[[str, Text], str]) -> None:
        self._rewrite = rewrite
        self._text = lru_cache(REMEMBERED_TEXTS)(self._new_text)
        self._frame = lru_cache(REMEMBERED_FRAMES)(self._new_frame)
        self._unchanged_frames: set[Frame] = set()

    def header(self, header: Header) -> Header:
        target = fields.TARGETS.get(header.target["kind"], Text.UNDECLARED)
        return replace(
            header,
            host=self._json(header.host, fields.HOST),
            target=self._json(header.target, {"kind": fields.KEY, "name": target}),
            options=self._json(header.options, fields.OPTIONS),
            context={
                self._text(name, fields.KEY): self._json(it, fields.kept(name).context)
                for name, it in header.context.items()
            },
            unavailable={
                path: self._text(it, Text.PROSE) for path, it in header.unavailable.items()
            },
            notes=self._json(header.notes, Text.PROSE),
        )

    def interval(self, interval: Interval) -> Interval:
        processes: dict[ProcessKey, Process] = {}
        for key, process in interval.processes.items():
            new = Process(self._text(process.comm, Text.PROGRAM))
            for name, tally in process.tallies.items():
                new.tallies[name] = self._tally(tally, fields.kept(name).process)
            new_key = key._replace(group=self._text(key.group, Text.PROGRAM)) if key.group else key
            if same := processes.get(new_key):
                both = Process(new.comm)
                both.merge(same)
                both.merge(new)
                new = both
            processes[new_key] = new
        system: Rows = defaultdict(Tally)
        for name, tally in interval.system.items():
            system[name] = self._tally(tally, fields.kept(name).system)
        notes = self._json(interval.notes, Text.PROSE)
        return replace(interval, processes=processes, system=system, notes=notes)

    def ending(self, ending: Ending) -> Ending:
        return replace(
            ending,
            reason=self._json(ending.reason, fields.KEY),
            command=self._json(ending.command, {}),
            companions=self._json(ending.companions, fields.COMPANION),
        )

    def _tally(self, tally: Tally, view: type[TallyView]) -> Tally:
        if not (tally.facts or tally.tables or tally.stacks):
            return tally
        layout = fields.layout(view)
        changes: dict[str, Any] = {}
        if tally.facts and (facts := self._json(tally.facts, layout.facts)) != tally.facts:
            changes["facts"] = facts
        if tally.stacks and not all(map(self._is_unchanged, tally.stacks)):
            stacks = changes["stacks"] = Counter[Stack]()
            for stack, weight_ns in tally.stacks.items():
                stacks[tuple(map(self._frame, stack))] += weight_ns
        for name, rows in tally.tables.items():
            table = layout.table(name)
            if new_rows := self._changed_rows(rows, table.keys, table.row_type):
                changes.setdefault("tables", tally.tables.copy())[name] = new_rows
        return replace(tally, **changes) if changes else tally

    def _changed_rows(self, rows: Rows, keys: Text | Form, view: type[TallyView]) -> Rows | None:
        rewritten, changed = [], False
        for key, row in rows.items():
            # The IDs of threads are ever new, and would crowd out the texts worth remembering.
            is_number = keys is NUMBER and key.isascii() and key.isdecimal()
            new_key = key if is_number else self._text(key, keys)
            new = self._tally(row, view) if row.facts or row.tables or row.stacks else row
            rewritten.append((new_key, new))
            changed = changed or new is not row or new_key != key
        return _summed_by_name(rewritten) if changed else None

    def _is_unchanged(self, stack: Stack) -> bool:
        """Nearly every frame was seen before, and this is asked of each stack of each interval."""
        if self._unchanged_frames.issuperset(stack):
            return True
        if len(self._unchanged_frames) > REMEMBERED_FRAMES:
            self._unchanged_frames.clear()
        self._unchanged_frames.update(it for it in stack if self._frame(it) is it)
        return self._unchanged_frames.issuperset(stack)

    def _new_frame(self, frame: Frame) -> Frame:
        name = self._new_text(frame.name, fields.FRAMES.get(frame.kind, Text.FUNCTION))
        file = self._text(frame.file, Text.SOURCE)
        return Frame(name, frame.kind, file, frame.line, frame.inlined)

    def _json(self, value: Any, holds: Holds) -> Any:
        if isinstance(value, str):
            return self._text(value, holds if isinstance(holds, (Text, Form)) else Text.UNDECLARED)
        if isinstance(value, (list, tuple)):
            return [self._json(member, holds) for member in value]
        if not isinstance(value, dict):
            return value
        if isinstance(holds, (Text, Form)):
            return {self._text(key, holds): self._json(it, holds) for key, it in value.items()}
        return {
            self._text(key, fields.KEY): self._json(it, holds.get(key, Text.UNDECLARED))
            for key, it in value.items()
        }

    def _new_text(self, text: str, holds: Text | Form) -> str:
        if text in ("", OTHER_ROWS):
            return text
        if isinstance(holds, Text):
            return self._rewrite(text, holds)
        match = re.fullmatch(holds.pattern, text, re.DOTALL)
        if not match:
            return self._rewrite(text, holds.otherwise)
        pieces, end = [], 0
        for group in range(1, match.re.groups + 1):
            pieces += [text[end : match.start(group)], self._rewrite(match[group], holds.groups)]
            end = match.end(group)
        return "".join(pieces) + text[end:]


def _summed_by_name(named: list[tuple[str, Tally]]) -> Rows:
    rows: Rows = defaultdict(Tally)
    for name, row in named:
        if name in rows:
            rows[name] = rows[name].copy()
            rows[name].merge(row)
        else:
            rows[name] = row
    return rows
