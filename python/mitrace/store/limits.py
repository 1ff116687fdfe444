"""The bounds that keep reading quick and small in memory, whatever the file holds."""

from __future__ import annotations

from mitrace.model.stacks import Frame

MAX_LINE_BYTES = 16 << 20
# Parsed JSON can take a hundred times the room of its text, so its parts are bounded too.
MAX_LINE_OBJECTS = 150_000
MAX_LINE_VALUES = 2_000_000
MAX_NESTING = 16
MAX_GZIP_LAYERS = 4
MAX_UNPACKED_RATIO = 250  # of what comes after the first MAX_LINE_BYTES
MAX_STACK_TABLE_BYTES = 32 << 20

TOO_DEEP = f"values nested more than {MAX_NESTING} deep"


class LimitError(Exception):
    """The message completes "it has ..."."""


def check_line(line: bytes) -> None:
    """Counts punctuation, also that in strings, so as to refuse a line without parsing it."""
    if len(line) > MAX_LINE_BYTES:
        raise LimitError(f"a line of more than {MAX_LINE_BYTES >> 20} MiB")
    if len(line) > MAX_LINE_OBJECTS and line.count(b"{") > MAX_LINE_OBJECTS:
        raise LimitError(f"a line of more than {MAX_LINE_OBJECTS:,} objects")
    if len(line) > MAX_LINE_VALUES and line.count(b",") + line.count(b"[") > MAX_LINE_VALUES:
        raise LimitError(f"a line of more than {MAX_LINE_VALUES:,} values")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(TOO_DEEP)


def stack_table_bytes(frames: list[Frame], stacks: list[list[int]]) -> int:
    """About the memory that these definitions take, reckoned alike by writer and reader."""
    text_bytes = sum(len(frame.name) + len(frame.file) for frame in frames)
    return text_bytes + 8 * sum(map(len, stacks)) + 128 * (len(frames) + len(stacks))
