"""Boots a throwaway guest over the host's read-only root, and runs one command in it."""

from __future__ import annotations

import codecs
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scripts.support.cache import CACHE, CACHE_HOME, CHECKOUT
from scripts.support.run import Failure
from tests.vm.kernels import DEFAULT_KERNEL, KERNELS, cpio
from tests.vm.machine import Machine
from tests.vm.slots import guest_slot
from tests.vm.userland import arm64_root, install_wheel, uses_wheel, wheel_environment

DEFAULT_OUT = CHECKOUT / "build/vm"
DEFAULT_TIMEOUT_S = 2400
POLL_S = 0.2
CONSOLE_LINES_SHOWN = 120

# Called with "stdout" or "stderr", and the text that has just appeared there.
Listener = Callable[[str, str], object]


class GuestDied(Failure):
    """The guest crashed or ran out of time before its command ended."""


@dataclass(frozen=True)
class Result:
    returncode: int
    stdout: str
    stderr: str


class Guest:
    """A kernel on a `Machine`, whose fields are the other keyword arguments.

    The host's folder `out` is the guest's $MITRACE_VM_OUT, and all that outlives a boot.
    """

    def __init__(
        self, kernel: str = DEFAULT_KERNEL, *, out: Path = DEFAULT_OUT, **machine: Any
    ) -> None:
        self.kernel = KERNELS[kernel]
        self.machine = Machine(**machine)
        self.out = out.resolve()

    def run(
        self, command: str, *, timeout_s: float = DEFAULT_TIMEOUT_S, listen: Listener | None = None
    ) -> Result:
        """Boot, run the shell command in the checkout as root, and power off."""
        self.out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="mitrace-vm-") as folder:
            control = Path(folder)
            (control / "command").write_text(_script(command))
            (control / "initramfs").write_bytes(self._initramfs(control / "boot"))
            streams = [_Stream(control / name, listen) for name in ("stdout", "stderr")]
            with guest_slot():
                ending = _supervise(self._qemu_command(control), control, streams, timeout_s)
            with suppress(FileNotFoundError, ValueError):
                status = int((control / "status").read_text())
                return Result(status, *(stream.text for stream in streams))
            console = (control / "console").read_text(errors="replace").splitlines()
            raise GuestDied("\n".join([f"the guest {ending}", *console[-CONSOLE_LINES_SHOWN:]]))

    def _initramfs(self, tree: Path) -> bytes:
        # These may lie under /tmp, which the guest replaces.
        shown = [(path, path) for path in (CHECKOUT, CACHE, Path(sys.prefix))]
        if uses_wheel(self.kernel.arch):
            if not wheel_environment(self.kernel.arch).exists():
                install_wheel(self.kernel.arch)
            shown.append((wheel_environment(self.kernel.arch), Path(sys.prefix)))
        root = str(arm64_root()) if self.kernel.arch == "arm64" else ""
        for _, mount_point in shown:
            Path(f"{root}{mount_point}").mkdir(parents=True, exist_ok=True)
        settings = {
            "root": root,
            "modules": str(self.kernel.modules()),
            "headers": str(self.kernel.headers()) if self.machine.headers else "",
            "shown": shlex.join(str(path) for pair in shown for path in pair),
        }
        tree.mkdir()
        (tree / "settings").write_text(_assignments(settings))
        shutil.copy(Path(__file__).with_name("init.sh"), tree / "init")
        (tree / "init").chmod(0o755)
        return (self.kernel.fetch() / "initramfs.cpio").read_bytes() + cpio(tree)

    def _qemu_command(self, control: Path) -> list[str]:
        return [
            *("setpriv", "--pdeathsig", "KILL"),
            *self.machine.qemu_command(self.kernel.arch, control),
            *("-kernel", str(self.kernel.fetch() / "image"), "-initrd", str(control / "initramfs")),
            *("-serial", "stdio"),
            *_share("host", Path("/"), ",readonly=on"),
            *_share("control", control),
            *_share("out", self.out),
        ]


class _Stream:
    """Follows a file that the guest is writing."""

    def __init__(self, path: Path, listen: Listener | None) -> None:
        path.touch()
        self.text = ""
        self._path = path
        self._listen = listen
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def catch_up(self) -> None:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            text = self._decoder.decode(file.read())
            self._offset = file.tell()
        self.text += text
        if text and self._listen:
            self._listen(self._path.name, text)


def _supervise(command: list[str], control: Path, streams: list[_Stream], timeout_s: float) -> str:
    """Run QEMU to its end or the time limit, and say which it was."""
    deadline = time.monotonic() + timeout_s
    with (control / "console").open("wb") as console:
        qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=console, stderr=console)
    try:
        while qemu.returncode is None:
            if time.monotonic() > deadline:
                return f"was still running after {timeout_s:g} s"
            with suppress(subprocess.TimeoutExpired):
                qemu.wait(POLL_S)
            for stream in streams:
                stream.catch_up()
        return "stopped before its command ended"
    finally:
        qemu.kill()
        qemu.wait()


def _script(command: str) -> str:
    environment = {
        "PATH": f"{sys.prefix}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "XDG_CACHE_HOME": str(CACHE_HOME),
        "MITRACE_VM_OUT": "/lab/out",
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    return (
        f"set -a\n{_assignments(environment)}set +a\ncd {shlex.quote(str(CHECKOUT))}\n{command}\n"
    )


def _assignments(values: dict[str, str]) -> str:
    return "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())


def _share(tag: str, folder: Path, options: str = "") -> list[str]:
    path = str(folder).replace(",", ",,")
    return [
        "-virtfs",
        f"local,mount_tag={tag},path={path},security_model=none,multidevs=remap{options}",
    ]
