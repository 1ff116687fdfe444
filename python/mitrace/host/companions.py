"""The tools of libbpf-tools and bcc that go deeper than mitrace, and where they are installed."""

from __future__ import annotations

import os
import shutil

# Whether each takes `-p PID`.
COMPANIONS = {
    "runqlat": True,
    "biolatency": False,
    "offcputime": True,
    "drsnoop": True,
    "compactsnoop": True,
    "tcprtt": False,
}
BCC_ONLY = ("compactsnoop",)
# libbpf-tools' first, as they need no compiler: Debian's name, Fedora's, then bcc's on each.
SPELLINGS = ("{}", "bpf-{}", "{}-bpfcc", "/usr/share/bcc/tools/{}")
SBIN = "/usr/local/sbin:/usr/sbin"


def tool_of(name: str) -> str | None:
    """The companion that a name such as `runqlat-bpfcc` is a spelling of."""
    return next((it for it in COMPANIONS for form in SPELLINGS if form.format(it) == name), None)


def locate(name: str) -> str | None:
    """The program's path. A plain name stands for any spelling."""
    folders = f"{os.environ.get('PATH', os.defpath)}:{SBIN}"
    spellings = [form.format(name) for form in SPELLINGS] if name in COMPANIONS else [name]
    return next(filter(None, (shutil.which(it, path=folders) for it in spellings)), None)


def installed() -> dict[str, str | None]:
    """For each companion, what root types to run it."""
    return {name: (path := locate(name)) and as_typed(path) for name in COMPANIONS}


def as_typed(path: str) -> str:
    return path if path.startswith(os.path.dirname(SPELLINGS[-1])) else os.path.basename(path)


def packages(name: str) -> str:
    bcc = "bpfcc-tools (bcc-tools outside Debian and Ubuntu)"
    return bcc if name in BCC_ONLY or name.endswith("-bpfcc") else f"libbpf-tools or {bcc}"
