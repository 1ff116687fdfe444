"""Frames and stacks. They stay data until a format turns them into text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import ClassVar, Literal, final, get_args
from weakref import WeakValueDictionary

# - native: compiled code in a file
# - jit:    generated code that a perf map names
# - kernel: a function of the kernel
# - marker: mitrace's own words in brackets, such as a cause or `[truncated]`
# - label:  a name that is not code, such as a process's or a peer's
FrameKind = Literal["native", "jit", "kernel", "marker", "label"]
FRAME_KINDS: tuple[FrameKind, ...] = get_args(FrameKind)

FrameFields = tuple[str, FrameKind, str, int, bool]

PATH_FRAMES = 3


@final
class Frame:
    """One step of a stack. Never change one.

    Equal frames are one object, so hashing a stack, which a report does millions of times, costs
    no more than hashing its addresses.
    """

    __slots__ = ("__weakref__", "file", "inlined", "kind", "line", "name", "text")
    _existing: ClassVar[WeakValueDictionary[FrameFields, Frame]] = WeakValueDictionary()

    name: str
    kind: FrameKind
    file: str  # of its source; "" if not known
    line: int  # 0 if not known
    inlined: bool  # into the frame before it
    text: str  # as flame graphs spell it

    def __new__(
        cls,
        name: str,
        kind: FrameKind = "native",
        file: str = "",
        line: int = 0,
        inlined: bool = False,
    ) -> Frame:
        fields = (name, kind, file, line, inlined)
        frame = cls._existing.get(fields)
        if frame is None:
            frame = cls._existing[fields] = super().__new__(cls)
            frame.name, frame.kind, frame.file, frame.line, frame.inlined = fields
            frame.text = f"{name}_[k]" if kind == "kernel" else name
        return frame

    @property
    def fields(self) -> FrameFields:
        return self.name, self.kind, self.file, self.line, self.inlined

    def __reduce__(self) -> tuple[type[Frame], FrameFields]:
        """A copy, also through pickle, is the same object again."""
        return Frame, self.fields

    def __repr__(self) -> str:
        return f"Frame{self.fields}"


def marker(words: str) -> Frame:
    return Frame(f"[{words}]", "marker")


# Frames from the root. The last one is the probe's marker for the cause.
Stack = tuple[Frame, ...]
# The same as text, in which frames that differ only in their line are one.
NamedStack = tuple[str, ...]

CUT_SHORT = marker("truncated")  # the first frame of a stack whose root was not reached
OTHER_STACKS = marker("other stacks")  # the first frame of those that were summed to bound memory


def names(stack: Stack) -> NamedStack:
    return tuple([frame.text for frame in stack])


def innermost(frames: Stack) -> str:
    own = [frame.name for frame in frames if frame.kind != "kernel"]
    return " ← ".join(reversed(own[-PATH_FRAMES:]))


def hot_paths(stacks: Mapping[Stack, int], cause: Frame | None = None) -> list[tuple[str, float]]:
    """The program's innermost frames, as `callee ← caller`, each with its share, heaviest first.

    With `cause`, only the stacks that end in that frame are counted.
    """
    paths: Counter[str] = Counter()
    for stack, weight_ns in stacks.items():
        if cause is None or stack[-1] == cause:
            paths[innermost(stack[:-1])] += weight_ns
    total_ns = sum(paths.values())
    ranked = sorted(paths.items(), key=lambda path: (-path[1], path[0]))
    return [(path, weight_ns / total_ns) for path, weight_ns in ranked if path and weight_ns]
