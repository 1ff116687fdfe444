"""Peer tools in versions that the host's distribution does not have."""

from __future__ import annotations

from pathlib import Path

from scripts.support.cache import cached
from scripts.support.debian import archive

# It needs a newer glibc than the host's, so it runs through the loader that came with it.
BPFTRACE_WRAPPER = """\
#!/bin/sh
root=${0%/*}/..
libraries=$root/usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$root/usr/bin/bpftrace" "$@"
"""


def new_bpftrace() -> Path:
    """Debian 13's bpftrace 0.23, for the host and x86-64 guests, alone in a folder for PATH."""

    def unpack(folder: Path) -> None:
        with archive("trixie", "amd64") as debian:
            debian.unpack(["bpftrace"], folder, dependencies=True)
        wrapper = folder / "wrapper/bpftrace"
        wrapper.parent.mkdir()
        wrapper.write_text(BPFTRACE_WRAPPER)
        wrapper.chmod(0o755)

    return cached("bpftrace-trixie", unpack) / "wrapper/bpftrace"
