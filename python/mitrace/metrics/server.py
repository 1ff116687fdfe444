"""Answering scrapes.

The client library's own server keeps a thread and a descriptor for as long as a scraper stalls,
until the trace has none left. This one uses the library's handler, with a bound on connections.
"""

from __future__ import annotations

import socket
import threading
from contextlib import suppress

from prometheus_client import CollectorRegistry, MetricsHandler

MAX_CONNECTIONS = 16
RETRY_S = 0.1


class Server:
    def __init__(self, listener: socket.socket, registry: CollectorRegistry) -> None:
        self._listener = listener
        self._handler = MetricsHandler.factory(registry)
        self._connections: list[socket.socket] = []  # oldest first
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Server:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                connection, peer = self._listener.accept()
            except OSError:  # closed, or out of descriptors for now
                self._closed.wait(RETRY_S)
                continue
            with self._lock:
                self._connections.append(connection)
                # The oldest makes room, so stalled scrapers cannot lock out a healthy one.
                if len(self._connections) > MAX_CONNECTIONS:
                    with suppress(OSError):
                        self._connections.pop(0).shutdown(socket.SHUT_RDWR)
            threading.Thread(target=self._answer, args=(connection, peer), daemon=True).start()

    def _answer(self, connection: socket.socket, peer: object) -> None:
        # A scraper that hangs up, or sends a malformed URL, harms only its own scrape.
        try:
            with suppress(OSError, ValueError):
                self._handler(connection, peer, self)
        finally:
            with self._lock, connection, suppress(ValueError):
                self._connections.remove(connection)
