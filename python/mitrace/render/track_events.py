"""Slices and counters in Perfetto's own format. Field numbers are those of perfetto_trace.proto."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from mitrace.render.names import printable
from mitrace.render.protobuf import message

TRACE = {"packet": 1}
PACKET = {
    "clock_snapshot": 6,
    "timestamp": 8,
    "trusted_packet_sequence_id": 10,
    "track_event": 11,
    "timestamp_clock_id": 58,
    "track_descriptor": 60,
}
CLOCK_SNAPSHOT = {"clocks": 1, "primary_trace_clock": 2}
CLOCK = {"clock_id": 1, "timestamp": 2}
TRACK = {
    "uuid": 1,
    "name": 2,
    "parent_uuid": 5,
    "counter": 8,
    "child_ordering": 11,
    "sibling_order_rank": 12,
    "description": 14,
}
COUNTER = {"unit_name": 6}
EVENT = {
    "debug_annotations": 4,
    "type": 9,
    "track_uuid": 11,
    "categories": 22,
    "name": 23,
    "double_counter_value": 44,
}
ANNOTATION = {"int_value": 4, "string_value": 6, "name": 10}
REALTIME = 1
EXPLICIT_ORDER = 3
GROUP = 1  # the track that holds all others
SLICE_BEGIN, SLICE_END, COUNTER_VALUE = 1, 2, 4


class Slice(NamedTuple):
    name: str
    category: str
    start_ns: int  # since the epoch, UTC
    duration_ns: int
    details: Mapping[str, int | str | None] = {}  # shown when it is clicked, unless they are None
    children: Sequence[Slice] = ()  # in order of time, and not overlapping

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns


class Trace:
    """One group of tracks, in the order in which they are added."""

    def __init__(self, name: str, start_ns: int) -> None:
        clock = message(CLOCK, clock_id=[REALTIME], timestamp=[start_ns])
        snapshot = message(CLOCK_SNAPSHOT, clocks=[clock], primary_trace_clock=[REALTIME])
        group = message(TRACK, uuid=[GROUP], name=[_text(name)], child_ordering=[EXPLICIT_ORDER])
        self._packets = [_packet(clock_snapshot=[snapshot]), _packet(track_descriptor=[group])]
        self._tracks = GROUP

    def add_slices(self, name: str, description: str, slices: Iterable[Slice]) -> None:
        """Those of a track must nest, so any that overlap get more tracks, which the UI merges."""
        ends_ns: dict[int, int] = {}
        for it in sorted(slices, key=lambda it: it.start_ns):
            free = (track for track, end_ns in ends_ns.items() if end_ns <= it.start_ns)
            track = next(free, None) or self._track(name, description)
            ends_ns[track] = it.end_ns
            self._slice(track, it)

    def add_counter(
        self, name: str, description: str, unit: str, values: Iterable[tuple[int, float]]
    ) -> None:
        """Each value holds from its time on."""
        track = self._track(name, description, message(COUNTER, unit_name=[_text(unit)]))
        for at_ns, value in values:
            self._event(at_ns, track, COUNTER_VALUE, double_counter_value=[float(value)])

    def encode(self) -> bytes:
        return message(TRACE, packet=self._packets)

    def _track(self, name: str, description: str, *counter: bytes) -> int:
        self._tracks += 1
        words = {"name": [_text(name)], "description": [_text(description)]}
        place = {"parent_uuid": [GROUP], "sibling_order_rank": [self._tracks]}
        track = message(TRACK, uuid=[self._tracks], counter=counter, **place, **words)
        self._packets.append(_packet(track_descriptor=[track]))
        return self._tracks

    def _slice(self, track: int, it: Slice) -> None:
        self._event(
            it.start_ns,
            track,
            SLICE_BEGIN,
            name=[_text(it.name)],
            categories=[_text(it.category)],
            debug_annotations=[_detail(*one) for one in it.details.items() if one[1] is not None],
        )
        for child in it.children:
            self._slice(track, child)
        self._event(it.end_ns, track, SLICE_END)

    def _event(self, at_ns: int, track: int, kind: int, **more: Iterable[float | bytes]) -> None:
        event = message(EVENT, type=[kind], track_uuid=[track], **more)
        when = {"timestamp": [at_ns], "timestamp_clock_id": [REALTIME]}
        self._packets.append(_packet(track_event=[event], **when))


def _packet(**fields: Iterable[int | bytes]) -> bytes:
    return message(PACKET, trusted_packet_sequence_id=[1], **fields)


def _detail(name: str, value: int | str | None) -> bytes:
    if isinstance(value, int):
        return message(ANNOTATION, name=[_text(name)], int_value=[value])
    return message(ANNOTATION, name=[_text(name)], string_value=[_text(str(value))])


def _text(words: str) -> bytes:
    return printable(words).encode()
