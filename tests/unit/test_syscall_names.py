import os
import re
import subprocess

import pytest
from mitrace.host.syscall_names import errno_name, syscall_name
from mitrace.probes.syscalls.calibration import time_null_syscall


@pytest.mark.parametrize(
    ("arch", "number", "compat", "name"),
    [
        ("x86_64", 64, False, "semget"),
        ("x86_64", 64, True, "getppid"),
        ("x86_64", 435, False, "clone3"),
        ("aarch64", 64, False, "write"),
        ("aarch64", 79, False, "newfstatat"),
        ("aarch64", 192, True, "mmap2"),
        ("x86_64", 400, False, "400"),
        ("x86_64", 0xFFFFFFFF, False, "-1"),
    ],
)
def test_names(arch, number, compat, name):
    assert syscall_name(number, compat, arch) == name


def test_the_native_table_agrees_with_the_kernels_headers():
    compiler = ["cc", "-E", "-dM", "-include", "asm/unistd.h", "-x", "c", os.devnull]
    macros = subprocess.run(compiler, capture_output=True, text=True, check=True).stdout
    numbers = dict(re.findall(r"#define __NR_(\w+) (\d+)$", macros, re.MULTILINE))
    # The table leaves out what the kernel reserves and never implemented.
    named = {name: n for name, n in numbers.items() if not syscall_name(int(n)).isdigit()}
    assert len(named) > 0.9 * len(numbers) > 200
    assert {name for name, n in named.items() if syscall_name(int(n)) != name} <= {"syscalls"}


def test_errnos():
    assert [errno_name(number) for number in (11, 512, 4000)] == ["EAGAIN", "ERESTARTSYS", "4000"]


def test_the_calibration_gives_a_range():
    null = time_null_syscall()
    assert 0 < null.low_ns <= null.typical_ns <= null.high_ns
