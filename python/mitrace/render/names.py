"""Names come from traced processes, which may choose any bytes. Here they become mere text."""

from __future__ import annotations


def printable(text: str) -> str:
    """Shows control characters, such as newlines and terminal escapes, as visible escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
