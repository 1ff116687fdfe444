"""The floor under any tracer: programs that do nothing. Usage: empty.py PID EVENT...

An event is a tracepoint, or `faults` for perf's three on that thread. One can be named twice.
"""

import ctypes
import os
import signal
import struct
import sys

from mitrace._native import PerfEvent

BPF = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
PROG_LOAD, RAW_TRACEPOINT_OPEN = 5, 17
PERF_EVENT, RAW_TRACEPOINT = 7, 17
FAULT_EVENTS = 2, 5, 6
RETURN_0 = ctypes.create_string_buffer(bytes.fromhex("b700000000000000 9500000000000000"))
LICENSE = ctypes.create_string_buffer(b"GPL")


def bpf(command, layout, *fields):
    attributes = struct.pack(layout, *fields)
    result = ctypes.CDLL(None, use_errno=True).syscall(BPF, command, attributes, len(attributes))
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result


def program(kind):
    return bpf(PROG_LOAD, "IIQQ", kind, 2, *map(ctypes.addressof, (RETURN_0, LICENSE)))


def attach(pid, event):
    if event == "faults":
        return [PerfEvent(it, tid=pid, program_fd=program(PERF_EVENT)) for it in FAULT_EVENTS]
    name = ctypes.create_string_buffer(event.encode())
    return bpf(RAW_TRACEPOINT_OPEN, "QI", ctypes.addressof(name), program(RAW_TRACEPOINT))


signal.signal(signal.SIGINT, signal.SIG_DFL)
attached = [attach(int(sys.argv[1]), event) for event in sys.argv[2:]]
print("Tracing nothing", flush=True)
signal.pause()
