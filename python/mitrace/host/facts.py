"""The facts about a host that bear on what its kernel costs: the `host` of every report.

A fact that cannot be read is None. Every reader takes the folder that holds `proc` and `sys`, so
files recorded on another host give that host's facts.
"""

from __future__ import annotations

import os
from pathlib import Path

from mitrace.host import cpu, network
from mitrace.host.boot import boot_flags
from mitrace.host.files import cpu_list, read_choice, read_text
from mitrace.host.hypervisor import hypervisor
from mitrace.model.tally import Json


def host_facts(target_pid: int | None = None, root: Path = Path("/")) -> Json:
    """Network settings are those of `target_pid`'s namespace, or else of our own."""
    processor = cpu.describe(root)
    mitigations = cpu.mitigations(root)
    flags = boot_flags(root)
    clocks = root / "sys/devices/system/clocksource/clocksource0"
    available_clocks = read_text(clocks / "available_clocksource")
    online = read_text(root / "sys/devices/system/cpu/online")
    return {
        "hostname": read_text(root / "proc/sys/kernel/hostname"),
        "kernel": read_text(root / "proc/sys/kernel/osrelease"),
        "arch": processor.arch or os.uname().machine,
        "cpus": len(cpu_list(online)) if online else None,
        "cpu_model": processor.model,
        "microcode": processor.microcode,
        "hypervisor": hypervisor(root, processor),
        "pti": cpu.isolates_page_tables(processor, mitigations or {}, flags or []),
        "pcid": processor.has("pcid"),
        "invpcid": processor.has("invpcid"),
        "mitigations": mitigations,
        "boot_flags": flags,
        "clocksource": read_text(clocks / "current_clocksource"),
        "clocksources": None if available_clocks is None else available_clocks.split(),
        "thp_enabled": read_choice(root / "sys/kernel/mm/transparent_hugepage/enabled"),
        "thp_defrag": read_choice(root / "sys/kernel/mm/transparent_hugepage/defrag"),
        "tcp_sack": network.tcp_sack(root, target_pid),
        "net_rx_top_cpu_share": network.net_rx_top_cpu_share(root),
    }
