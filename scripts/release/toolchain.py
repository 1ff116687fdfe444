"""Compilers for both architectures, kept in the cache so that nothing is installed."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from scripts.support.cache import CACHE, cached
from scripts.support.debian import archive
from scripts.support.run import output_of

MATURIN = "maturin==1.16.0"
ZIG = "ziglang==0.17.1"

RUSTC_WRAPPER = """\
#!/bin/sh
root=$(cd "${0%/*}/usr" && pwd)
LD_LIBRARY_PATH=$root/lib/x86_64-linux-gnu exec "$root/bin/rustc" --sysroot "$root" "$@"
"""


def build_environment() -> dict[str, str]:
    """The environment in which `maturin build --zig` reaches either architecture."""
    tools = _python_tools()
    return {
        **os.environ,
        "PATH": f"{tools / 'bin'}:{tools / 'ziglang'}:{os.environ['PATH']}",
        "RUSTC": str(_rustc()),
        "CARGO_TARGET_DIR": str(CACHE / "cargo-target"),
        "LZMA_API_STATIC": "1",  # Or the host's liblzma is linked, if it has one.
    }


def _python_tools() -> Path:
    def install(folder: Path) -> None:
        output_of(sys.executable, "-m", "pip", "install", "--target", folder, MATURIN, ZIG)

    return cached(f"{MATURIN}-{ZIG}".replace("==", "-"), install)


def _rustc() -> Path:
    """Debian's rustc, which unlike the host's is sure to have a standard library for arm64."""

    def unpack(folder: Path) -> None:
        with archive("bookworm", "amd64") as debian:
            needed = debian.dependencies("rustc-web")
            own = [name for name in needed if "rust" in name or "llvm" in name]
            debian.unpack([*own, "libz3-4", "libedit2", "libxml2"], folder)
        with archive("bookworm", "arm64") as debian:
            debian.unpack(["libstd-rust-web-dev"], folder)
        (folder / "rustc").write_text(RUSTC_WRAPPER)
        (folder / "rustc").chmod(0o755)

    return cached("rustc-web", unpack) / "rustc"
