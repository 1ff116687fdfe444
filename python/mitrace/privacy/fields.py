"""What each field of a capture holds. Those of a tally are declared in its view."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from inspect import getattr_static
from typing import Any, cast

from mitrace import registry
from mitrace.model.capture import Usage
from mitrace.model.holds import Form, Holds, Text
from mitrace.model.kernel_counts import KernelCounts
from mitrace.model.memory import Memory
from mitrace.model.stacks import FrameKind
from mitrace.model.trigger import WATCH
from mitrace.model.views import Fact, Kept, Table, TableBy, TallyView

# What its name holds, by the kind of target.
TARGETS: Mapping[str, Text] = {
    **dict.fromkeys(("pid", "command", "comm", "all"), Text.PROGRAM),
    **dict.fromkeys(("unit", "container", "pod"), Text.HANDLE),
    "cgroup": Text.CGROUP,
}
OPTIONS: Holds = {
    **dict.fromkeys(("probes", "backend", "companions", "focus"), Text.TERM),
    "ignore": Form(r":[0-9]+", otherwise=Text.OBJECT),
}
HOST: Holds = {
    "hostname": Text.HOST,
    "boot_flags": Form(r"[\w.-]+(?:=[\w.,!^-]*)?"),
    **dict.fromkeys(("kernel", "arch", "cpu_model", "microcode", "hypervisor"), Text.TERM),
    **dict.fromkeys(("mitigations", "clocksource", "clocksources"), Text.TERM),
    **dict.fromkeys(("thp_enabled", "thp_defrag"), Text.TERM),
}
COMPANION: Holds = {
    **dict.fromkeys(("name", "command"), Text.TERM),
    **dict.fromkeys(("status", "output"), Text.PROSE),
}
# What its name holds, by the kind of frame. Any other is a function.
FRAMES: Mapping[FrameKind, Text] = {"kernel": Text.TERM, "marker": Text.TERM, "label": Text.ADDRESS}
# The keys of an object that is declared key by key, and the names of facts.
KEY = Form(r"[a-z0-9_]+")

# What the engine keeps under names that are no probe's.
ENGINE = {
    Usage.name: Kept(Usage),
    Memory.name: Kept(Memory),
    KernelCounts.name: Kept(TallyView, KernelCounts),
    WATCH: Kept(TallyView, context={"trigger": Text.TERM}),
    "companions": Kept(TallyView, context=Text.TERM),
}
UNKNOWN = Kept(TallyView)
REMEMBERED_NAMES = 256  # a file can hold any number


@lru_cache(REMEMBERED_NAMES)
def kept(name: str) -> Kept:
    """What is under this name among a capture's tallies, and in its header's context."""
    return registry.kept(name) if name in registry.probe_names() else ENGINE.get(name, UNKNOWN)


class Layout:
    """A view's tables and facts, by the names under which a capture has them."""

    def __init__(self, view: type[TallyView]) -> None:
        fields = [getattr_static(view, name) for name in dir(view)]
        self.facts: Holds = {it.name: it.holds for it in fields if isinstance(it, Fact)}
        self._tables = {it.name: it for it in fields if isinstance(it, Table)}
        self._families = [(it.name.split("{}"), it) for it in fields if isinstance(it, TableBy)]

    def table(self, name: str) -> Table[Any] | TableBy[Any, Any]:
        if name in self._tables:
            return self._tables[name]
        for (head, tail), family in self._families:
            if name.startswith(head) and name.endswith(tail):
                return family
        return Table(TallyView)


layout = cast("Callable[[type[TallyView]], Layout]", cache(Layout))
