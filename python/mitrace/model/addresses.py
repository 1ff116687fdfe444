"""Network addresses as text."""

from __future__ import annotations

import socket

IPV4_PREFIX = bytes(10) + b"\xff\xff"


def address_text(address: bytes) -> str:
    if address.startswith(IPV4_PREFIX):
        return socket.inet_ntop(socket.AF_INET, address[len(IPV4_PREFIX) :])
    return socket.inet_ntop(socket.AF_INET6, address)


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
