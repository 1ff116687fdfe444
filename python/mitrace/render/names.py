"""Names come from traced processes, which may choose any bytes. Here they become mere text."""

from __future__ import annotations


def printable(text: str) -> str:
    """Shows control characters, such as newlines and terminal escapes, as visible escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(output: str) -> list[str]:
    """Another tool's output, with its lines and columns kept."""
    return [printable(line.expandtabs()) for line in output.strip("\n").split("\n")]
