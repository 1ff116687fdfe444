"""What `make dist` left, and the one trace that each way of installing must manage."""

import json
import subprocess

from scripts.support.cache import CHECKOUT

DIST = CHECKOUT / "dist"
PAGES = 4096
TOUCH_PAGES = f"""
import mmap
memory = mmap.mmap(-1, {PAGES} * 4096, mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_NOHUGEPAGE)
memory[::4096] = bytes({PAGES})
"""


def wheel(arch):
    (path,) = DIST.glob(f"*manylinux2014_{arch}*.whl")
    return path


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def trace_arguments(python="python3"):
    return ["faults", "--json", "--", python, "-I", "-S", "-c", TOUCH_PAGES]


def assert_traced(output):
    report = json.loads(output)
    assert report["command"]["exit_code"] == 0
    assert PAGES <= report["total"]["faults"]["count"] < 2 * PAGES
    return report
