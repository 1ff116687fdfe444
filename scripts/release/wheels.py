"""Wheels that need nothing but glibc 2.17."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path

from wheel.wheelfile import WheelFile

from scripts.release.notices import third_party_notices
from scripts.release.toolchain import build_environment
from scripts.support.cache import CHECKOUT, locked
from scripts.support.run import output_of

ARCHITECTURES = ("x86_64", "aarch64")


def build_wheel(arch: str, into: Path, shared_files: Mapping[str, str]) -> Path:
    """Build the wheel for `arch`. pip installs `shared_files` under the prefix's share/."""
    target = f"{arch}-unknown-linux-gnu"
    with tempfile.TemporaryDirectory() as scratch:
        with locked("cargo-target"):
            output_of(
                *("nice", "maturin", "build", "--release", "--features", "vendored", "--zig"),
                *("--compatibility", "manylinux2014", "--target", target, "--out", scratch),
                cwd=CHECKOUT,
                env=build_environment(),
            )
        (bare,) = Path(scratch).glob("*.whl")
        into.mkdir(parents=True, exist_ok=True)
        with WheelFile(bare) as source, WheelFile(into / bare.name, "w") as wheel:
            for entry in source.infolist():
                if entry.filename != source.record_path:
                    wheel.writestr(entry, source.read(entry))
            data = wheel.dist_info_path.replace(".dist-info", ".data/data")
            for name, text in shared_files.items():
                wheel.writestr(f"{data}/share/{name}", text)
            notices = f"{wheel.dist_info_path}/licenses/THIRD-PARTY-NOTICES"
            wheel.writestr(notices, third_party_notices(target))
    return into / bare.name
