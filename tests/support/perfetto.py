"""A Perfetto trace, read with Perfetto's own protobuf definitions and by its rules of nesting."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos

Event = protos.TrackEvent


@dataclass
class Slice:
    track: str
    name: str
    category: str
    details: dict[str, int | str]
    start_ns: int
    duration_ns: int = -1
    children: list[Slice] = field(default_factory=list)


class Timeline:
    def __init__(self, content: bytes) -> None:
        trace = protos.Trace.FromString(content)
        size = trace.ByteSize()
        trace.DiscardUnknownFields()
        assert trace.ByteSize() == size, "it has a field that Perfetto does not know"
        self.slices: list[Slice] = []
        self.counters: defaultdict[str, dict[int, float]] = defaultdict(dict)

        assert trace.packet[0].clock_snapshot.primary_trace_clock == protos.BUILTIN_CLOCK_REALTIME
        assert all(it.trusted_packet_sequence_id for it in trace.packet)
        described = [it.track_descriptor for it in trace.packet if it.HasField("track_descriptor")]
        tracks = {it.uuid: it for it in described}
        assert len(tracks) == len(described)
        begun: defaultdict[int, list[Slice]] = defaultdict(list)
        events = [it for it in trace.packet if it.HasField("track_event")]
        for packet in sorted(events, key=lambda it: it.timestamp):
            assert packet.timestamp_clock_id == protos.BUILTIN_CLOCK_REALTIME
            track = tracks[packet.track_event.track_uuid]
            self._add(packet.timestamp, packet.track_event, track, begun[track.uuid])
        assert not any(begun.values())

    def of(self, category: str) -> list[Slice]:
        return [it for it in self.slices if it.category == category]

    def _add(
        self, at_ns: int, event: Event, track: protos.TrackDescriptor, begun: list[Slice]
    ) -> None:
        assert track.HasField("counter") == (event.type == Event.TYPE_COUNTER)
        if event.type == Event.TYPE_COUNTER:
            self.counters[track.name][at_ns] = event.double_counter_value
        elif event.type == Event.TYPE_SLICE_END:
            ended = begun.pop()
            ended.duration_ns = at_ns - ended.start_ns
        else:
            assert event.type == Event.TYPE_SLICE_BEGIN
            details = {
                it.name: getattr(it, it.WhichOneof("value")) for it in event.debug_annotations
            }
            new = Slice(track.name, event.name, *event.categories, details, at_ns)
            if begun:
                begun[-1].children.append(new)
            begun.append(new)
            self.slices.append(new)
