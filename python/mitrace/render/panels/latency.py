"""What a probe that times requests gives the page to lead with."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from mitrace.model.account import Part
from mitrace.model.histogram import Histogram
from mitrace.model.stacks import Stack
from mitrace.render.panels.panel import Panel, Phrase

LISTED_SLOWEST = 20


class Group(NamedTuple):
    """Some of the requests of a step, or of the whole trace."""

    requests: int
    parts_ns: Mapping[Part, int]  # of them all together


class Speeds(NamedTuple):
    quick: Group
    slow: Group


class Span(NamedTuple):
    part: Part
    words: str  # for its part; in a queue, also for what kept it there
    object: str
    function: str
    duration_ns: int
    stack: Stack  # empty if none was kept
    where: str  # its innermost frames, which are known even then


class Request(NamedTuple):
    start_ns: int
    duration_ns: int
    local: str
    tid: int
    spans: Sequence[Span]  # in order, and they add up


class Choice(NamedTuple):
    """What is shown of all requests, or of only the slow ones."""

    line: Phrase
    panels: Sequence[Panel]
    keeps: Callable[[Stack], bool]  # of the probe's stacks


class Latency(NamedTuple):
    """Each sequence has one entry for each step."""

    slow_ns: int
    lengths: Sequence[Histogram]
    whole: Speeds
    speeds: Sequence[Speeds]
    slowest: Sequence[Sequence[Request]]  # at most LISTED_SLOWEST, the slowest first
    of_all: Choice
    of_slow: Choice
