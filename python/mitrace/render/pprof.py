"""The stacks as a gzipped pprof profile. Field numbers are those of pprof's profile.proto."""

from __future__ import annotations

import gzip
from collections.abc import Iterable, Iterator, Mapping

from mitrace.model.report import Report
from mitrace.model.stacks import Frame, Stack
from mitrace.render.flame import Numbering, frame_stacks, name_of
from mitrace.render.names import printable
from mitrace.render.panels.common import headline
from mitrace.render.protobuf import message

PROFILE = {
    "sample_type": 1,
    "sample": 2,
    "mapping": 3,
    "location": 4,
    "function": 5,
    "string_table": 6,
    "time_nanos": 9,
    "duration_nanos": 10,
    "period_type": 11,
    "period": 12,
    "comment": 13,
}
VALUE_TYPE = {"type": 1, "unit": 2}
SAMPLE = {"location_id": 1, "value": 2}
MAPPING = {"id": 1, "has_functions": 7}
LOCATION = {"id": 1, "mapping_id": 2, "line": 4}
LINE = {"function_id": 1, "line": 2}
FUNCTION = {"id": 1, "name": 2, "filename": 4}


def render(report: Report) -> bytes:
    remarks = [headline(report), *(f"{it.level}: {it.summary}" for it in report.verdicts)]
    return encode(frame_stacks(report), "time", report.start_ns, report.duration_ns, remarks)


def encode(
    stacks: Mapping[Stack, int],
    kind: str,
    start_ns: int,
    duration_ns: int,
    remarks: Iterable[str] = (),
) -> bytes:
    strings = Numbering({"": 0})
    # Ids start at 1, so each of these holds a key that nothing asks for.
    locations = Numbering[Stack]({(): 0})
    functions = Numbering({("", ""): 0})
    samples = [
        message(SAMPLE, location_id=[locations[it] for it in _calls(stack)], value=[weight_ns])
        for stack, weight_ns in stacks.items()
    ]

    def line(frame: Frame) -> bytes:
        function = functions[name_of(frame), printable(frame.file)]
        return message(LINE, function_id=[function], line=[frame.line])

    location_table = [
        message(LOCATION, id=[at], mapping_id=[1], line=map(line, call))
        for call, at in locations.items()
        if at
    ]
    function_table = [
        message(FUNCTION, id=[at], name=[strings[name]], filename=[strings[file]])
        for (name, file), at in functions.items()
        if at
    ]
    sample_type = message(VALUE_TYPE, type=[strings[kind]], unit=[strings["nanoseconds"]])
    comments = [strings[printable(remark)] for remark in remarks]
    profile = message(
        PROFILE,
        sample_type=[sample_type],
        sample=samples,
        # Without this, pprof looks for binaries to name the frames from.
        mapping=[message(MAPPING, id=[1], has_functions=[1])],
        location=location_table,
        function=function_table,
        string_table=[string.encode() for string in strings],
        time_nanos=[start_ns],
        duration_nanos=[duration_ns],
        # Parca and Pyroscope name a profile after both of its types.
        period_type=[sample_type],
        period=[1],
        comment=comments,
    )
    return gzip.compress(profile, compresslevel=6, mtime=0)


def _calls(stack: Stack) -> Iterator[Stack]:
    """From the leaf: each real call, after the frames that were inlined into it."""
    call: list[Frame] = []
    for frame in reversed(stack):
        call.append(frame)
        if not frame.inlined:
            yield tuple(call)
            call.clear()
