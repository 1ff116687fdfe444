"""The enums and struct layouts of our BPF programs, read from the compiled objects."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from functools import cache
from typing import TypeVar

from mitrace import _native

Name = TypeVar("Name", bound=str)

UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}


class Declarations:
    """A name that the C code lacks raises KeyError. It keeps an enum with FOR_PYTHON."""

    def __init__(self, program: str) -> None:
        self._enums, self._structs = _native.declarations(program)
        self._values = {name: n for members in self._enums.values() for name, n in members}

    def __getitem__(self, name: str) -> int:
        return self._values[name]

    def numbered(self, prefix: str, names: Iterable[Name]) -> dict[int, Name]:
        """Each name by the value of PREFIX + NAME."""
        return {self._values[prefix + name.upper()]: name for name in names}

    def layout(self, structure: str, fields: str) -> struct.Struct:
        """Packs or unpacks a whole struct, by these of its fields, given in their order.

        An array is as many numbers, unless it is of bytes or its name ends in `[]`.
        """
        size, known = self._structs[structure]
        codes, at = "=", 0
        for field in fields.split():
            offset, element, count = known[field.removesuffix("[]")]
            raw = field.endswith("[]") or (element == 1 and count > 1)
            codes += f"{offset - at}x"
            codes += f"{element * count}s" if raw else f"{count}{UNSIGNED[element]}"
            at = offset + element * count
        return struct.Struct(f"{codes}{size - at}x")


@cache
def declarations(program: str) -> Declarations:
    """Those of NAME.bpf.c, and of the headers that it uses."""
    return Declarations(program)
