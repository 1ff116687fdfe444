"""Tools in versions that the host's distribution may not have: Debian 13's."""

from __future__ import annotations

from pathlib import Path

from scripts.support.cache import cached
from scripts.support.debian import archive

# They need a newer glibc than the host's, so they run through the loader that came with them.
WRAPPER = """\
#!/bin/sh
root=${0%/*}/..
libraries=$root/usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$root/usr/bin/${0##*/}" "$@"
"""


def new_bpftrace() -> Path:
    """bpftrace 0.23, for the host and x86-64 guests, alone in a folder for PATH."""
    return _unpacked("bpftrace", program="bpftrace") / "wrapper/bpftrace"


def qemu(arch: str) -> list[str]:
    """QEMU 10. Under 7.2, Linux 5.10 never boots on a clock that counts instructions."""
    package, machine = {"amd64": ("x86", "x86_64"), "arm64": ("arm", "aarch64")}[arch]
    program = f"qemu-system-{machine}"
    root = _unpacked(f"qemu-system-{package}", program)
    firmware = [word for it in ("qemu", "seabios") for word in ("-L", f"{root}/usr/share/{it}")]
    return [f"{root}/wrapper/{program}", *firmware]


def _unpacked(package: str, program: str) -> Path:
    def unpack(folder: Path) -> None:
        with archive("trixie", "amd64") as debian:
            debian.unpack([package], folder, dependencies=True)
        wrapper = folder / "wrapper" / program
        wrapper.parent.mkdir()
        wrapper.write_text(WRAPPER)
        wrapper.chmod(0o755)

    return cached(f"{package}-trixie", unpack)
