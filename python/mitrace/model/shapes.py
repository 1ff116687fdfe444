"""Checking the free-form parts of a capture, such as host facts, before code relies on them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Union

# A type, `[shape]` for a list, `{str: shape}` for an object with any keys, or `{"key": shape}` for
# one in which those keys are known. `float` stands for any number from 0.
Shape = Union[type, list["Shape"], Mapping[Any, "Shape"]]

WORDS = {
    str: "text",
    bool: "true or false",
    int: "a whole number from 0",
    float: "a number from 0",
    list: "a list",
    dict: "an object",
}


class InvalidError(Exception):
    """A capture holds what no writer writes. The message says what."""


def check(value: object, shape: Shape, what: str) -> None:
    """A key may be missing and a value None, since any fact can be unknown. A list has no holes."""
    if value is None:
        return
    kind = shape if isinstance(shape, type) else list if isinstance(shape, list) else dict
    fits = type(value) is kind or (kind is float and type(value) is int)
    if not fits or (isinstance(value, (int, float)) and value < 0):
        raise InvalidError(f"{what} must be {WORDS[kind]}")
    if isinstance(value, list) and isinstance(shape, list):
        if None in value:
            raise InvalidError(f"{what} must not hold null")
        for member in value:
            check(member, shape[0], f"each of {what}")
    elif isinstance(value, dict) and isinstance(shape, Mapping):
        for key, member in value.items():
            if known := shape.get(key) or shape.get(str):
                check(member, known, f"{what}.{key[:40]}")
