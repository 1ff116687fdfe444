"""Runs tools, quietly unless they fail."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from pathlib import Path


class Failure(Exception):
    """A step failed, and the message says all there is to know: no traceback is needed."""


def output_of(
    *command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    try:
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, errors="replace")
    except FileNotFoundError:
        raise Failure(f"{command[0]} is missing: run scripts/install-packages") from None
    if done.returncode:
        raise Failure(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout
