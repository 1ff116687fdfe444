"""What a piece of text in a capture holds. That alone decides how it is masked and redacted."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum, auto
from typing import NamedTuple, Union


class Text(IntEnum):
    """An `IntEnum`, because a plain one is hashed in Python, and each row of a table needs that."""

    # `--redact` keeps these.
    TERM = auto()  # mitrace's word or the kernel's: a syscall, a setting, a version
    PROGRAM = auto()  # the name of a process or a thread
    FUNCTION = auto()
    # It keeps mitrace's own words of this.
    PROSE = auto()  # a note, or another tool's output
    # It replaces these.
    HOST = auto()
    ADDRESS = auto()  # with or without a port
    OBJECT = auto()  # a file, a pipe, a socket or a peer
    SOURCE = auto()  # a file of source code
    CGROUP = auto()  # the path of one, or of one of its files
    HANDLE = auto()  # what a command calls a container, a unit, an interface or a disk
    UNDECLARED = auto()


class Form(NamedTuple):
    """Text that matches `pattern` is mitrace's own, but for its groups, which hold `groups`."""

    pattern: str
    groups: Text = Text.UNDECLARED
    otherwise: Text = Text.UNDECLARED


# A list holds what its members hold. An object is declared key by key, or else as a whole.
Holds = Union[Text, Form, Mapping[str, "Holds"]]

NUMBER = Form(r"[0-9]+")
