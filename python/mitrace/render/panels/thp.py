"""The panels of the THP probe."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.render.panels.common import TOP_ROWS, Panel, latency, over_time, process_name, where
from mitrace.units import duration, number, percent, plural

MB = 1 << 20
# Each stall's name, and the keys of its count and its time.
STALLS = (
    ("compaction", "compaction_stalls", "compaction_ns"),
    ("direct reclaim", "reclaim_stalls", "reclaim_ns"),
    ("wait for khugepaged", "khugepaged_waits", "khugepaged_wait_ns"),
)


def panels(report: Report) -> list[Panel]:
    thp = report.total["thp"]
    return [_summary(report, thp), _stalls(thp), where(report, "thp"), _worst(report)]


def _summary(report: Report, thp: Json) -> Panel:
    host = report.system["thp"]
    rows = [["Stalls", latency(thp)]] if thp["max_ns"] else []
    rows += [
        ["Faults", f"{number(thp['huge_faults'])} huge, {number(thp['fallbacks'])} fell back"],
        [
            "Merging",
            f"{number(thp['collapses'])} collapses in {number(thp['scans'])} scans, "
            f"{duration(thp['khugepaged_ns'])} of khugepaged's time",
        ],
        [
            "Host CPU",
            f"khugepaged {duration(host['khugepaged_ns'])}, "
            f"kcompactd {duration(host['kcompactd_ns'])}",
        ],
    ]
    return Panel("Huge pages", rows + context_rows(host) + over_time(report, "thp"))


def context_rows(host: Json) -> list[list[str]]:
    rows = []
    if host.get("enabled"):
        sizes = {size: it for size, it in host["sizes"].items() if it in ("always", "madvise")}
        chosen = {"enabled": host["enabled"], "defrag": host["defrag"], **sizes}
        rows.append(["THP", ", ".join(f"{name}={choice}" for name, choice in chosen.items())])
    if host.get("free_bytes"):
        fragmented = f"{percent(host['fragmented_share'])} of it in blocks below a huge page"
        rows.append(["Free", f"{number(host['free_bytes'] / MB)} MB, {fragmented}"])
    return rows


def _stalls(thp: Json) -> Panel:
    orders = ", ".join(
        f"{number(it['successes'])} of {plural(it['stalls'], 'stall')} at order {it['order']}"
        for it in (thp["orders"] or [])[:2]
    )
    rows = [
        [name, number(thp[count]), duration(thp[time]), orders if name == "compaction" else ""]
        for name, count, time in STALLS
        if thp[count]
    ]
    return Panel("Stalls", rows, ["Stall", "Count", "Time", "Got the page" if orders else ""])


def _worst(report: Report) -> Panel:
    def times_ns(process: Json) -> list[int | None]:
        return [process["thp"][key] for key in (*(time for *_, time in STALLS), "khugepaged_ns")]

    touched = [process for process in report.processes if any(times_ns(process))]
    touched.sort(key=lambda process: -sum(ns or 0 for ns in times_ns(process)))
    rows = [[process_name(it), *map(duration, times_ns(it))] for it in touched[:TOP_ROWS]]
    columns = ["Process", "Compaction", "Reclaim", "Waited", "khugepaged"]
    return Panel("Processes", rows if len(report.processes) > 1 else [], columns)
