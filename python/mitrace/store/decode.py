"""From the lines of a capture to the model. Nothing in them is trusted: see `InvalidError`."""

from __future__ import annotations

import json
from array import array
from collections.abc import Collection
from typing import Any, TypeVar

from mitrace.model import shapes
from mitrace.model.capture import USAGE, Ending, Header, Interval, Process, ProcessKey
from mitrace.model.histogram import Histogram, bucket_of
from mitrace.model.shapes import InvalidError
from mitrace.model.stacks import FRAME_KINDS, Frame, Stack
from mitrace.model.tally import Json, Tally
from mitrace.model.trigger import WATCH
from mitrace.store import limits

T = TypeVar("T")

MAX_NUMBER = 2**64 - 1
MAX_DIGITS = 255  # as a file's name can have. Python refuses to read a number of thousands.
MAX_BUCKET = bucket_of(MAX_NUMBER)
FRAME_TYPES = ([str, str], [str, str, str, int, bool])
KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text"}

# The parts of a header that the engine relies on. Each probe checks its own context as it reads it.
HEADER: shapes.Shape = {
    "options": {"probes": [str], "budget": float, "backend": str, "companions": [str]},
    "context": {WATCH: {"from_ns": int, "to_ns": int}},
    "host": {
        **dict.fromkeys(("hostname", "kernel", "arch", "cpu_model", "microcode"), str),
        **dict.fromkeys(("hypervisor", "clocksource", "thp_enabled", "thp_defrag"), str),
        **dict.fromkeys(("pti", "pcid", "invpcid", "tcp_sack"), bool),
        "cpus": int,
        "mitigations": {str: str},
        "boot_flags": [str],
        "clocksources": [str],
        "net_rx_top_cpu_share": float,
    },
}


def record(line: bytes) -> Json:
    limits.check_line(line)
    try:
        return _typed(_PARSER.decode(line.decode()), dict, "the line")
    except RecursionError as error:
        raise limits.LimitError(limits.TOO_DEEP) from error
    except ValueError as error:
        raise InvalidError("it is not JSON") from error


def header(saved: Any) -> Header:
    saved = _plain(saved, "header")
    shapes.check(saved, HEADER, "header")
    options = _plain(saved.get("options"), "options")
    _texts(options.get("probes"), "the probes that were asked for")
    target = _plain(saved.get("target"), "target")
    _texts([target.get("kind"), target.get("name")], "the target's kind and name")
    context = _plain(saved.get("context", {}), "context")
    unavailable = _plain(saved.get("unavailable", {}), "unavailable")
    _texts(list(unavailable.values()), "unavailable")
    return Header(
        version=_typed(saved.get("version"), str, "version"),
        started_ns=_natural(saved.get("started_ns"), "started_ns"),
        probes=_texts(saved.get("probes"), "probes"),
        target=target,
        options=options,
        host=_plain(saved.get("host"), "host"),
        context={probe: _plain(facts, "context") for probe, facts in context.items()},
        unavailable=unavailable,
        notes=_texts(saved.get("notes", []), "notes"),
    )


def ending(saved: Any) -> Ending:
    saved = _plain(saved, "ending")
    reason, command = saved.get("reason"), saved.get("command")
    if command is not None:
        for name in ("exit_code", "wall_ns", "user_ns", "system_ns"):
            if _plain(command, "command").get(name, "missing") is not None:
                _natural(command.get(name), name)
    companions = _typed(saved.get("companions", []), list, "companions")
    for companion in companions:
        for name in ("name", "command", "status", "output"):
            _typed(_typed(companion, dict, "a companion").get(name), str, f"a companion's {name}")
    return Ending(
        reason=None if reason is None else _typed(reason, str, "reason"),
        command=command,
        companions=[_plain(companion, "a companion") for companion in companions],
    )


class IntervalDecoder:
    """The other side of `IntervalEncoder`. It must be given the intervals in their order."""

    def __init__(self) -> None:
        self._earliest_ns = 0
        self._reset()

    def interval(self, saved: Any) -> Interval:
        saved = _typed(saved, dict, "interval")
        interval = Interval(
            _natural(saved.get("start_ns"), "start_ns"),
            _natural(saved.get("duration_ns"), "duration_ns"),
            notes=_texts(saved.get("notes", []), "notes"),
        )
        if interval.start_ns < self._earliest_ns or not interval.duration_ns:
            raise InvalidError("time does not move forward")
        self._earliest_ns = _natural(interval.start_ns + interval.duration_ns, "the interval's end")
        for name, counter in (("paused_ns", interval.paused_ns), ("dropped", interval.dropped)):
            if name in saved:
                counter.update(_typed(saved[name], dict, name))
                _naturals(list(counter.values()), name)

        self._define(saved)
        self._fill(interval.system, saved.get("system", {}))
        for entry in _typed(saved.get("processes", []), list, "processes"):
            key = ProcessKey(
                _natural(_typed(entry, dict, "a process").get("pid"), "pid"),
                _natural(entry.get("start_ns"), "start_ns"),
                _typed(entry.get("group", ""), str, "group"),
            )
            process = interval.processes[key] = Process(_typed(entry.get("comm"), str, "comm"))
            self._fill(process.tallies, entry.get("tallies", {}))
            if USAGE in process.tallies:
                _naturals(list(process.tallies[USAGE].counters.values()), USAGE)
        return interval

    def _reset(self) -> None:
        self._frames: list[Frame] = []
        self._stacks: list[Stack] = []
        self._table_bytes = 0

    def _define(self, saved: Json) -> None:
        if saved.get("reset"):
            self._reset()
        if self._table_bytes > limits.MAX_STACK_TABLE_BYTES:
            raise limits.LimitError(f"more than {limits.MAX_STACK_TABLE_BYTES >> 20} MiB of stacks")
        frames = [_frame(fields) for fields in _typed(saved.get("frames", []), list, "frames")]
        stacks = _typed(saved.get("stacks", []), list, "stacks")
        self._frames += frames
        self._stacks += [_look_up(numbers, self._frames, "a stack") for numbers in stacks]
        if not all(stacks):
            raise InvalidError("a stack has no frames")
        self._table_bytes += limits.stack_table_bytes(frames, stacks)

    def _fill(self, tallies: dict[str, Tally], saved: Any, depth: int = 0) -> None:
        limits.check_nesting(depth)
        for name, entry in _typed(saved, dict, "a table").items():
            if len(name) > MAX_DIGITS and name.isdecimal():
                raise InvalidError("the number of a row is out of range")
            tallies[name] = self._tally(entry, depth)

    def _tally(self, saved: Any, depth: int) -> Tally:
        if type(saved) is not dict:
            raise InvalidError("a tally must be an object")
        tally = Tally()
        if "counters" in saved:
            dict.update(tally.counters, _counters(saved["counters"]))
            if len(saved) == 1:
                return tally
        if "histograms" in saved:
            for name, entry in _typed(saved["histograms"], dict, "histograms").items():
                tally.histograms[name] = _histogram(entry)
        if "tables" in saved:
            for name, rows in _typed(saved["tables"], dict, "tables").items():
                self._fill(tally.tables[name], rows, depth + 1)
        if "stacks" in saved:
            stacks = _look_up(saved["stacks"], self._stacks, "stacks")
            dict.update(tally.stacks, _paired(stacks, saved.get("weights_ns"), "weights_ns"))
        if "facts" in saved:
            tally.facts = _plain(saved["facts"], "facts")
        return tally


def _frame(saved: Any) -> Frame:
    if type(saved) is not list or list(map(type, saved)) not in FRAME_TYPES:
        raise InvalidError("a frame must be a name and a kind, and may add file, line and inlined")
    frame = Frame(*saved)
    if frame.kind not in FRAME_KINDS:
        raise InvalidError(f"{frame.kind[:40]!r} is not a kind of frame")
    _natural(frame.line, "a frame's line")
    return frame


def _counters(saved: Any) -> dict[str, int]:
    """One that follows a level, such as the faults in flight, may be negative. A count may not."""
    if type(saved) is not dict:
        raise InvalidError("counters must be an object")
    for name, amount in saved.items():
        if type(amount) is not int or not (
            0 <= amount <= MAX_NUMBER or (-MAX_NUMBER <= amount < 0 and name != "count")
        ):
            raise InvalidError(f"the counter {name[:40]!r} is not a whole number in range")
    return saved


def _histogram(saved: Any) -> Histogram:
    buckets = _naturals(_typed(saved, dict, "a histogram").get("buckets"), "buckets")
    if buckets and max(buckets) > MAX_BUCKET:
        raise InvalidError("a histogram's bucket is out of range")
    counts = _paired(buckets, saved.get("counts"), "counts")
    return Histogram(counts, _natural(saved.get("max_ns"), "max_ns"))


def _paired(keys: Collection[T], amounts: Any, what: str) -> dict[T, int]:
    pairs = dict(zip(keys, _naturals(amounts, what)))
    if not len(keys) == len(amounts) == len(pairs):
        raise InvalidError(f"{what} must have one number for each distinct key")
    return pairs


def _look_up(numbers: Any, table: list[T], what: str) -> tuple[T, ...]:
    try:
        return tuple(map(table.__getitem__, _naturals(numbers, what)))
    except IndexError as error:
        raise InvalidError(f"{what} refers to what no line has defined") from error


def _typed(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise InvalidError(f"{what} must be {KINDS[kind]}")
    return value


def _texts(values: Any, what: str) -> list[str]:
    if type(values) is not list or not all(type(value) is str for value in values):
        raise InvalidError(f"{what} must hold only text")
    return values


def _natural(value: Any, what: str) -> int:
    if type(value) is not int or not 0 <= value <= MAX_NUMBER:
        raise InvalidError(f"{what} must be a whole number from 0 to 2^64")
    return value


def _naturals(values: Any, what: str) -> list[int]:
    if type(values) is not list:
        raise InvalidError(f"{what} must be {KINDS[list]}")
    try:
        array("Q", values)  # checks type and range at the speed of C
    except (TypeError, OverflowError) as error:
        raise InvalidError(f"{what} must hold only whole numbers from 0 to 2^64") from error
    return values


def _plain(value: Any, what: str) -> Json:
    """An object whose members are a probe's own business, within the limits."""
    _check_members(_typed(value, dict, what).values(), 1)
    checked: Json = value
    return checked


def _check_members(members: Collection[Any], depth: int) -> None:
    limits.check_nesting(depth)
    for member in members:
        if isinstance(member, (dict, list)):
            _check_members(member.values() if isinstance(member, dict) else member, depth + 1)
        elif isinstance(member, (int, float)) and abs(member) > MAX_NUMBER:
            raise InvalidError("a number is out of range")


def _refuse_constant(name: str) -> None:
    raise InvalidError(f"{name} is not a number")


_PARSER = json.JSONDecoder(parse_constant=_refuse_constant)
