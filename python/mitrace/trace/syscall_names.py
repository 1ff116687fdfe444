"""The names of syscalls and of their errors. A number that has none stays a number."""

from __future__ import annotations

import errno
import os
from functools import cache

from mitrace.trace import syscall_tables

CALL_COMPAT = 1 << 32  # as in bpf/syscall_abi.h
TABLES = {  # native, then 32-bit
    "x86_64": (syscall_tables.X86_64, syscall_tables.I386),
    "aarch64": (syscall_tables.ARM64, syscall_tables.ARM),
}
# A tracer sees these when a signal interrupts a call. The program gets EINTR, or the call restarts.
KERNEL_ERRNOS = {
    512: "ERESTARTSYS",
    513: "ERESTARTNOINTR",
    514: "ERESTARTNOHAND",
    516: "ERESTART_RESTARTBLOCK",
}


def syscall_name(call_id: int, arch: str = os.uname().machine) -> str:
    compat, number = divmod(call_id, CALL_COMPAT)
    signed = number - CALL_COMPAT if number >> 31 else number
    return _names(arch, compat).get(number) or str(signed)


def errno_name(number: int) -> str:
    return errno.errorcode.get(number) or KERNEL_ERRNOS.get(number) or str(number)


@cache
def _names(arch: str, compat: int) -> dict[int, str]:
    names, number = {}, 0
    for word in TABLES[arch][compat].split():
        if word.isdigit():
            number = int(word)
        else:
            names[number] = word
            number += 1
    return names
