"""The Rust extension in python/native. Failures in the kernel raise OSError."""

from collections.abc import Mapping, Sequence
from typing import Literal

from mitrace.model.stacks import FrameFields

class Object:
    """One of the NAME.bpf.c below bpf/, loaded.

    `constants` sets `const volatile` globals, `skip` names programs to leave unloaded, and any map
    that `share` also has is taken from it.
    """

    @staticmethod
    def maps_of(name: str, kernel: KernelTypes, sizes: Mapping[str, int]) -> Object:
        """Its maps, some of them resized, and none of its programs."""

    def __init__(
        self,
        name: str,
        *,
        share: Object,
        constants: Mapping[str, int] = ...,
        skip: Sequence[str] = ...,
    ) -> None: ...
    def programs(self) -> dict[str, str]: ...
    def skipped_runs(self) -> dict[str, int]: ...
    def program_fd(self, name: str) -> int: ...
    def attach(self, program: str) -> Link: ...
    def iterate_over(self, program: str, pids: Sequence[int]) -> bytes: ...
    def run(self, program: str) -> int:
        """Once, on no event. Gives what it returned."""

    def map(self, name: str) -> Map: ...

class Link:
    def iterate(self) -> bytes: ...
    def close(self) -> None: ...

class Map:
    def fileno(self) -> int: ...
    def get(self, key: bytes) -> bytes | None: ...
    def get_per_cpu(self, key: bytes) -> list[bytes]: ...
    def set(self, key: bytes, value: bytes) -> None: ...
    def discard(self, key: bytes) -> None: ...
    def items(self) -> list[tuple[bytes, bytes]]: ...
    def take_items(self) -> list[tuple[bytes, bytes]]: ...

class PerfEvent:
    def __init__(
        self,
        config: int,
        *,
        tid: int = -1,
        cpu: int = -1,
        program_fd: int | None = None,
        period: int = 1,
    ) -> None: ...
    def disable(self) -> None: ...

class KernelTypes:
    def __init__(self) -> None: ...
    def has_tracepoint(self, name: str) -> bool: ...
    def tracepoint_arguments(self, name: str) -> int: ...
    def has_field(self, structure: str, field: str) -> bool: ...
    def enum_values(self, name: str) -> dict[str, int]: ...

class KernelSymbols:
    def __init__(self) -> None: ...
    def name(self, address: int) -> str | None: ...

# PID, birth, probe, label, kernel stack, frames from the root, whether they are whole, and weight.
_Sample = tuple[int, int, int, int, int, list[FrameFields], bool, int]
# Its name, and how many of its samples were read, were of an unknown version, and made no sense.
_Runtime = tuple[str, int, int, int]

class Runtime:
    """The interpreter or virtual machine in a process. Calls block if the process is stuck."""

    name: str
    is_known: bool
    @staticmethod
    def of(pid: int) -> Runtime | None: ...
    def deadlocked(self) -> list[tuple[int, int, int]]:
        """A thread, its lock's address, and the holder. The IDs are those that the process sees."""

class Goroutines:
    """Those of one Go program."""

    version: str  # such as `1.24.2`; "" if the program does not say
    problem: str | None  # why they cannot be read, as a clause
    @staticmethod
    def of(pid: int) -> Goroutines | None:
        """None if the process is not a Go program. Blocks if it is stuck."""

# PID, the index of a stack, state, and the reason for waiting.
_Doing = tuple[int, int, Literal["waiting", "runnable", "running", "syscall"], str]

class GoroutineSampler:
    """Samples on a thread of its own, within a share of one CPU. No call blocks."""

    def __init__(self, cpu_share: float) -> None: ...
    def set_cpu_share(self, cpu_share: float) -> None: ...
    def add(self, goroutines: Goroutines) -> None:
        """Does nothing if they cannot be read, or are being sampled."""

    def drain(
        self,
    ) -> tuple[
        list[tuple[list[FrameFields], bool]],
        list[tuple[_Doing, tuple[bool, int]]],
        list[tuple[_Doing, tuple[int, int, int, int, int, float]]],
        dict[int, tuple[int, int, int, int]],
        list[int],
        int,
    ]:
        """Stacks and whether they are whole, samples, waits, processes, stuck PIDs, and CPU time.

        mitrace.trace.goroutines names the fields.
        """

    def close(self) -> None: ...

class Memory:
    """What a process has in memory. Opening and reading it can block."""

    @staticmethod
    def of(pid: int, tid: int) -> Memory | None: ...
    def read(self, address: int, size: int) -> bytes:
        """Brings in no page. What is absent or cannot be read is zeros."""

class Stacks:
    """Unwinds and names the samples in a ring buffer, on a thread of its own."""

    def __init__(self, ring_fd: int, recipes: Map) -> None: ...
    def add(self, record: bytes) -> None: ...
    def wait_until_learned(self, patience_ns: int) -> None: ...
    def drain(self) -> tuple[list[_Sample], list[_Runtime], tuple[bool, bool, bool]]:
        """Equal frames of one drain are one object.

        Last, whether a file system was stuck, a process was stuck, and the stacks are late.
        """

    def close(self) -> None: ...

_Field = tuple[int, int, int]  # offset, the size of one element, and how many there are

def object_bytes(name: str) -> int:
    """The size of the file that NAME.bpf.c was compiled to."""

def declarations(
    name: str,
) -> tuple[dict[str, list[tuple[str, int]]], dict[str, tuple[int, dict[str, _Field]]]]:
    """An object's enums, and its structs with their sizes and their fields."""

_CellKey = tuple[int, int, int, int, int]  # probe, PID, birth, series, row

def take_counters(map: Map, epoch: int) -> list[tuple[_CellKey, list[int]]]: ...
def take_timings(
    map: Map, epoch: int
) -> list[tuple[_CellKey, tuple[int, int, int, dict[int, int]]]]: ...
def wait_for_programs(outer: Map, inner: Map) -> None: ...
def time_null_syscalls(duration_ns: int) -> list[float]: ...
