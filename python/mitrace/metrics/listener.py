"""The socket that scrapers connect to. It is bound before tracing starts, to fail early."""

from __future__ import annotations

import socket

from mitrace.errors import UsageError


def listen(host: str, port: int) -> socket.socket:
    """An empty `host` means every interface."""
    try:
        if not host and socket.has_dualstack_ipv6():
            return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        found = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
        family, *_, address = min(found)  # IPv4 first
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = (getattr(error, "strerror", None) or "not a host name").partition(" (while")[0]
        raise UsageError(
            f"cannot listen on {_join(host, port)}: {cause}. Choose another address with --listen."
        ) from error


def url(listener: socket.socket) -> str:
    return f"http://{_join(*listener.getsockname()[:2])}/metrics"


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
