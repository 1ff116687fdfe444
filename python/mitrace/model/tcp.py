"""The kinds of retransmit, and how connections are named."""

from __future__ import annotations

from mitrace.model.capture import ProcessKey

# In the order of `enum kind` in bpf/tcp_rows.h, each with the words that people read.
KINDS = {
    "fast": "fast retransmit",
    "timeout": "timeout",
    "probe": "tail-loss probe",
    "syn": "SYN",
    "syn_ack": "SYN-ACK",
}

UNKNOWN_OWNER = ProcessKey(0, 0, "[unknown owner]")


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def connection_name(local: str, remote: str) -> str:
    return f"{local} {remote}"
