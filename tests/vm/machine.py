"""The emulated hardware that a test can ask for, and QEMU's words for it."""

from __future__ import annotations

import os
from dataclasses import dataclass, fields
from pathlib import Path

from tests.vm.tools import qemu

CPUS = 2
DISK_BYTES = 1 << 30

# The x86-64-v2 baseline. Richer models are slower to emulate, and this one leaves KPTI off.
DEFAULT_CPU = {"amd64": "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdtscp", "arm64": "cortex-a72"}
# With a thread for each CPU, one can go on running code that the other has rewritten. Attaching
# to a tracepoint rewrites the kernel's, and a busy guest dies with "Oops: int3" (QEMU 7.2 and 10).
ACCELERATOR = "tcg,thread=single,tb-size=256"
# The guest's clock moves 8 ns for each instruction, so a busy host changes nothing that it can see.
# The CPUs then also take short turns. By the host's clock, each stands still for 100 ms at a time.
INSTRUCTION_CLOCK = ["-icount", "shift=3"]
BOARD = {"amd64": "q35,sata=off,smbus=off", "arm64": "virt"}
# On a busy host the kernel would distrust its emulated timers, and panic or pick a slow clock.
BOOT_FLAGS = {"amd64": "console=ttyS0 no_timer_check tsc=reliable", "arm64": "console=ttyAMA0"}
LAB_FLAG = "mitrace.lab=1"


@dataclass(frozen=True)
class Machine:
    """The arguments of the `guest` marker. Tests with equal machines share a boot."""

    memory_mb: int = 1024
    cpu: str | None = None
    append: str = ""
    numa_nodes: int = 1
    scratch_disk: bool = False
    headers: bool = False
    instruction_clock: bool = False

    def __post_init__(self) -> None:
        if self.numa_nodes not in (1, CPUS):
            raise ValueError(f"numa_nodes must be 1 or {CPUS}, as each node has a CPU")

    def __str__(self) -> str:
        chosen = (
            field.name for field in fields(self) if getattr(self, field.name) != field.default
        )
        return " ".join(f"{name}={getattr(self, name)}" for name in chosen) or "default machine"

    def _may_use_kvm(self, arch: str) -> bool:
        """Only if asked, since a host that is itself a guest may offer a KVM that fails later."""
        native = arch == "amd64" and os.uname().machine == "x86_64"
        asked = os.environ.get("MITRACE_VM_KVM") == "1"
        return asked and native and not (self.cpu or self.instruction_clock)

    def qemu_command(self, arch: str, scratch: Path) -> list[str]:
        """How to start this machine. Its disk is created, empty, in `scratch`."""
        flags = f"{BOOT_FLAGS[arch]} quiet panic=-1 cryptomgr.notests {LAB_FLAG} {self.append}"
        command = [
            *qemu(arch),
            *("-machine", BOARD[arch]),
            *(INSTRUCTION_CLOCK if self.instruction_clock else []),
            *(
                ["-accel", "kvm"] if self._may_use_kvm(arch) else []
            ),  # QEMU takes the first that works
            *("-accel", ACCELERATOR, "-nic", "none", "-nodefaults", "-no-reboot"),
            *("-display", "none", "-cpu", self.cpu or DEFAULT_CPU[arch], "-smp", str(CPUS)),
            *("-m", str(self.memory_mb), "-append", flags),
        ]
        if self.numa_nodes > 1:
            node_mb = self.memory_mb // self.numa_nodes
            for node in range(self.numa_nodes):
                command += ["-object", f"memory-backend-ram,id=ram{node},size={node_mb}M"]
                command += ["-numa", f"node,nodeid={node},cpus={node},memdev=ram{node}"]
        if self.scratch_disk:
            command += _disk(scratch / "scratch")
        return command


def in_guest() -> bool:
    return LAB_FLAG in Path("/proc/cmdline").read_text().split()


def _disk(image: Path) -> list[str]:
    with image.open("wb") as file:
        file.truncate(DISK_BYTES)
    return [
        *("-drive", f"if=none,id={image.name},file={image},format=raw,cache=unsafe"),
        *("-device", f"virtio-blk-pci,drive={image.name},serial={image.name}"),
    ]
