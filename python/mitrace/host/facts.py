"""The facts about a host that bear on what its kernel costs."""

from __future__ import annotations

import os

from mitrace.host.files import read_choice
from mitrace.model.tally import Json


def host_facts(target_pid: int | None = None) -> Json:
    system = os.uname()
    return {
        "hostname": system.nodename,
        "kernel": system.release,
        "arch": system.machine,
        "cpus": os.cpu_count(),
        "thp_enabled": read_choice("/sys/kernel/mm/transparent_hugepage/enabled"),
        "thp_defrag": read_choice("/sys/kernel/mm/transparent_hugepage/defrag"),
    }
