"""The lines of a file, through any layers of gzip, a bounded piece at a time.

The gzip module would do, but it loses what it has buffered when an outer layer is cut short, and
cannot bound what an inner layer swallows.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from mitrace.store import limits

CHUNK_BYTES = 1 << 16
GZIP_MAGIC = b"\x1f\x8b"
GZIP_WINDOW = 16 + zlib.MAX_WBITS
SNIFFED_BYTES = 128


class Unpacker:
    """Raises `zlib.error` for damage, and `LimitError`."""

    def __init__(self, file: BinaryIO) -> None:
        self.cut = False  # did the file end inside a gzip member or a line?
        self._packed_bytes = 0
        self._chunks = self._read(file)
        for _ in range(limits.MAX_GZIP_LAYERS + 1):
            self.start = self._peek()  # the first bytes of the content
            if not (self.start and GZIP_MAGIC.startswith(self.start[:2])):
                return
            self._chunks = self._inflate(self._chunks)
        raise limits.LimitError(f"more than {limits.MAX_GZIP_LAYERS} layers of gzip")

    def lines(self) -> Iterator[bytes]:
        """Only whole ones, each with a plain newline, whatever Windows made of it."""
        unfinished = bytearray()
        for chunk in self._chunks:
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                yield (bytes(unfinished) + end).removesuffix(b"\r") + b"\n"
                unfinished.clear()
            unfinished += rest
            if len(unfinished) > limits.MAX_LINE_BYTES:
                limits.check_line(bytes(unfinished))
        self.cut |= bool(unfinished)

    def _read(self, file: BinaryIO) -> Iterator[bytes]:
        while chunk := file.read(CHUNK_BYTES):
            self._packed_bytes += len(chunk)
            yield chunk

    def _peek(self) -> bytes:
        start = b""
        for chunk in self._chunks:
            start += chunk
            if len(start) >= SNIFFED_BYTES:
                break
        self._chunks = chain([start], self._chunks)
        return start[:SNIFFED_BYTES]

    def _inflate(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        member, unpacked_bytes = None, 0
        for packed in chunks:
            # A full piece may have more behind it, though all the input is taken.
            piece = b""
            while packed or (member and len(piece) == CHUNK_BYTES):
                member = member or zlib.decompressobj(GZIP_WINDOW)
                piece = member.decompress(packed, CHUNK_BYTES)
                packed = member.unused_data if member.eof else member.unconsumed_tail
                member = None if member.eof else member
                unpacked_bytes += len(piece)
                self._check_ratio(unpacked_bytes)
                yield piece
        self.cut |= member is not None

    def _check_ratio(self, unpacked_bytes: int) -> None:
        if unpacked_bytes - limits.MAX_LINE_BYTES > limits.MAX_UNPACKED_RATIO * self._packed_bytes:
            raise limits.LimitError(
                f"content that unpacks to more than {limits.MAX_UNPACKED_RATIO} times its size"
            )
