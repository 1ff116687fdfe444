"""The settings of transparent huge pages, and how fragmented free memory is."""

from __future__ import annotations

import os
from pathlib import Path

from mitrace.host.files import read_choice, read_fields, read_int, read_text
from mitrace.model.shapes import Shape
from mitrace.model.tally import Json

SETTINGS = Path("/sys/kernel/mm/transparent_hugepage")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
KHUGEPAGED_SETTINGS = (
    "defrag",
    "pages_to_scan",
    "scan_sleep_millisecs",
    "alloc_sleep_millisecs",
    "max_ptes_none",
)
CONTEXT_SHAPE: Shape = {
    **dict.fromkeys(("enabled", "defrag", "shmem_enabled"), str),
    **dict.fromkeys(("compaction_proactiveness", "free_bytes"), int),
    "sizes": {str: str},
    "khugepaged": {str: int},
    "fragmented_share": float,
}


def context() -> Json:
    """What a kernel built without THP lacks is None."""
    sizes = {
        int(folder.name.removeprefix("hugepages-").removesuffix("kB")): choice
        for folder in SETTINGS.glob("hugepages-*kB")
        if (choice := read_choice(folder / "enabled"))
    }
    return {
        "enabled": read_choice(SETTINGS / "enabled"),
        "defrag": read_choice(SETTINGS / "defrag"),
        "shmem_enabled": read_choice(SETTINGS / "shmem_enabled"),
        "sizes": {f"{kb}kB": sizes[kb] for kb in sorted(sizes)},
        "khugepaged": {
            name: read_int(SETTINGS / "khugepaged" / name) for name in KHUGEPAGED_SETTINGS
        },
        "compaction_proactiveness": read_int("/proc/sys/vm/compaction_proactiveness"),
        **free_memory(read_text("/proc/buddyinfo") or "", huge_page_order()),
    }


def huge_page_order() -> int:
    """A huge page stands in for one page of eight-byte page-table entries."""
    pages = (read_int(SETTINGS / "hpage_pmd_size") or PAGE_BYTES**2 // 8) // PAGE_BYTES
    return pages.bit_length() - 1


def free_memory(buddyinfo: str, huge_order: int) -> Json:
    """How much is free, and the share of it that lies in blocks too small for a huge page."""
    free_pages = scattered_pages = 0
    for zone in buddyinfo.splitlines():
        for order, blocks in enumerate(map(int, zone.split()[4:])):
            free_pages += blocks << order
            scattered_pages += blocks << order if order < huge_order else 0
    return {
        "free_bytes": free_pages * PAGE_BYTES if buddyinfo else None,
        "fragmented_share": scattered_pages / free_pages if free_pages else None,
    }


def process_switch(pid: int) -> bool | None:
    """False after prctl(PR_SET_THP_DISABLE); None once the process is gone."""
    switch = read_fields(f"/proc/{pid}/status").get("THP_enabled")
    return switch == "1" if switch else None
