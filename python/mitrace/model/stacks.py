"""Frames and stacks. They stay data until a format turns them into text."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import ClassVar, Literal, final, get_args
from weakref import WeakValueDictionary

# - native: compiled code in a file
# - jit:    generated code that a perf map names
# - kernel: a function of the kernel
# - marker: mitrace's own words in brackets, such as a cause or `[truncated]`
# - label:  a name that is not code, such as a process's or a peer's
# - a language: a function as that language's own stack trace names it
Language = Literal["php", "python", "ruby", "java", "javascript"]
FrameKind = Literal["native", "jit", "kernel", "marker", "label", Language]
LANGUAGES: tuple[Language, ...] = get_args(Language)
FRAME_KINDS: tuple[FrameKind, ...] = get_args(FrameKind)

FrameFields = tuple[str, FrameKind, str, int, bool]

# What the stack of a running thread shows it to be doing.
Activity = Literal["code", "kernel", "faulting", "compacting", "gc", "interrupted"]

PATH_FRAMES = 3

# What a program's author did not write, and will not change.
LIBRARY_FILES = re.compile(
    r"/(vendor|node_modules|(site|dist)-packages|gems|lib/python3[.\d]*t?|lib/ruby)/"
    r"|^(node:|<frozen |<internal:|/rustc/|/usr/include/|/usr/share/gocode/)|@v\d[^/]*/.*\.(go|s)$"
)
LIBRARY_METHODS = re.compile(r"(javax?|jakarta|jdk|(com\.)?sun|kotlin|scala)\.")
# Java's frames do not say which jar they are from, so drivers and frameworks go by their packages.
FRAMEWORK_METHODS = re.compile(
    r"(org\.(apache|springframework|hibernate|postgresql|mariadb|h2|sqlite|eclipse|glassfish|jboss"
    r"|jooq|mybatis|slf4j|xnio|bson|redisson)|com\.(mysql|zaxxer|mongodb|microsoft|fasterxml|google"
    r"|netflix|rabbitmq|datastax|amazonaws|squareup|mchange|ibm)|io\.(netty|grpc|undertow|vertx"
    r"|lettuce|micrometer|opentelemetry|quarkus|micronaut|agroal|reactivex)|ch\.qos|oracle|okhttp3"
    r"|okio|retrofit2|feign|reactor|redis\.clients|software\.amazon|akka|kotlinx)\."
)
# Go's standard library, whose files are named with or without the folder that Go is installed in.
GO_LIBRARY = re.compile(
    r"(runtime|internal|sync|syscall|os|io|net|time|context|database|crypto|encoding|bufio|bytes"
    r"|strings|strconv|fmt|log|reflect|regexp|sort|slices|maps|math|compress|hash|text|html|mime"
    r"|container|unicode|vendor)[./]"
)
# Where memory is allocated, copied or first touched on a caller's behalf, and libc's insides.
LIBRARY_FUNCTIONS = re.compile(
    r"(_int_|sys|je_|tc_|mi_)?((m|c|re)alloc|free|memalign)(_consolidate)?$"
    r"|(mem(set|cpy|move|pcpy)|strn?cpy|posix_memalign|aligned_alloc)$|__|_IO_|tcache_"
    r"|operator (new|delete)|runtime\.(mallocgc|memclr|memmove|(make|grow)slice|newobject)"
    r"|(libc|libjemalloc|libtcmalloc\w*|ld-musl)[.-].*\+0x"  # the same, without symbols
)

# By each cache of what was found out about a frame. A JIT compiler makes new ones without end.
REMEMBERED_FRAMES = 8192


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


def own_frame(stack: Stack) -> Frame | None:
    """The innermost function of the program's own: not a library's, allocator's or runtime's."""
    code = [it for it in stack if it.kind not in ("kernel", "marker", "label")]
    return code[_own_at(code)] if code else None


def is_own(frame: Frame) -> bool:
    """Of compiled code: is it the program's, and no library's?"""
    return frame.kind == "native" and _rank(frame) > 0


def is_only_of_go(stack: Stack) -> bool:
    """Is it all in Go's runtime and libraries?"""
    return any(it.file.endswith(".go") for it in stack) and not any(map(is_own, stack))


def innermost(frames: Stack) -> str:
    """The program's own function with its place, between what it calls and its callers."""
    code = [it for it in frames if it.kind != "kernel"]
    if not code:
        return ""
    at = _own_at(code)
    own = code[at]
    called = [it.name for it in code[at + 1 :] if it.kind in LANGUAGES]
    callers = [it.name for it in reversed(code[:at]) if _is_like(it, own)]
    place = f" ({own.file.rpartition('/')[2]}:{own.line})" if own.file and own.line else ""
    path = [*called[-1:], own.name + place, *callers][:PATH_FRAMES]
    if called[1:]:
        path.insert(1, "…")
    return " ← ".join(path)


def hot_paths(stacks: Mapping[Stack, int], cause: Frame | None = None) -> list[tuple[str, float]]:
    """The program's innermost frames, as `callee ← caller`, each with its share, heaviest first.

    Paths that differ only in a line are one, which shows the heaviest line. With `cause`, only
    the stacks that end in that frame are counted.
    """
    paths: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for stack, weight_ns in stacks.items():
        if cause is None or stack[-1] == cause:
            path = innermost(stack[:-1])
            paths[without_line(path)][path] += weight_ns
    weights = {max(sorted(it), key=it.__getitem__): sum(it.values()) for it in paths.values()}
    total_ns = sum(weights.values())
    ranked = sorted(weights.items(), key=lambda path: (-path[1], path[0]))
    return [(path, weight_ns / total_ns) for path, weight_ns in ranked if path and weight_ns]


def up_to_what_they_share(stacks: Mapping[Stack, int]) -> Mapping[Stack, int]:
    """Where no one path has most of the time, the stacks end at the deepest function that has.

    So a scan of a table is named, and not one of the twenty functions that it calls.
    """
    paths, total_ns = hot_paths(stacks), sum(stacks.values())
    if not paths or paths[0][1] >= 0.5:
        return stacks
    times_ns: Counter[str] = Counter()
    for stack, weight_ns in stacks.items():
        times_ns.update(dict.fromkeys({it.name for it in stack[:-1]}, weight_ns))
    shared = {it for it, ns in times_ns.items() if 4 * ns >= 3 * total_ns and "+0x" not in it}
    cut: Counter[Stack] = Counter()
    for stack, weight_ns in stacks.items():
        depths = (at for at, it in enumerate(stack[:-1]) if it.name in shared)
        cut[(*stack[: max(depths, default=len(stack) - 2) + 1], stack[-1])] += weight_ns
    return cut


def without_line(path: str) -> str:
    return re.sub(r":\d+\)", ")", path)


def _is_like(frame: Frame, own: Frame) -> bool:
    return frame.kind == own.kind if own.kind in LANGUAGES else _rank(frame) >= _rank(own)


def _own_at(code: list[Frame]) -> int:
    ranks = list(map(_rank, reversed(code)))
    return len(code) - 1 - ranks.index(max(ranks))


@lru_cache(REMEMBERED_FRAMES)
def _rank(frame: Frame) -> int:
    """How surely the frame is the program's own."""
    if frame.kind not in LANGUAGES:
        is_library = LIBRARY_FUNCTIONS.match(frame.name) or LIBRARY_FILES.search(frame.file)
        is_of_go = frame.file.endswith((".go", ".s")) and GO_LIBRARY.match(frame.name)
        return 0 if is_library or is_of_go or frame is CUT_SHORT else 1
    if not frame.file:  # built in
        return 2
    is_platform = frame.kind == "java" and LIBRARY_METHODS.match(frame.name)
    if is_platform or LIBRARY_FILES.search(frame.file):
        return 3
    return 4 if frame.kind == "java" and FRAMEWORK_METHODS.match(frame.name) else 5
