"""The live view on a terminal: how far the trace is, and the time lost so far."""

from __future__ import annotations

import io
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from mitrace.model.capture import Interval
from mitrace.model.views import TallyView
from mitrace.units import duration


class _Terminal(io.FileIO):
    """When an SSH connection drops every write fails, and the trace must still end cleanly."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def with_progress(
    intervals: Iterable[Interval], probes: list[str], duration_ns: int | None
) -> Iterator[Interval]:
    """Passes the intervals on, and draws on standard error until they end."""
    lost_ns: Counter[str] = Counter()
    columns = (BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}"))
    terminal = _Terminal(sys.stderr.fileno(), "w", closefd=False)
    console = Console(file=io.TextIOWrapper(terminal, sys.stderr.encoding, "replace"))
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=False
    ) as progress:
        task = progress.add_task("", total=duration_ns)
        for interval in intervals:
            for probe in probes:
                tallies = (process.tally(probe) for process in interval.processes.values())
                lost_ns[probe] += sum(TallyView(tally).cost_ns for tally in tallies)
            so_far = " · ".join(f"{probe} {duration(lost_ns[probe])}" for probe in probes)
            progress.update(task, advance=interval.duration_ns, description=f"lost to {so_far}")
            yield interval
