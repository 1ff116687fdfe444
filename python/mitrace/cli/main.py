"""The `mitrace` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from mitrace import __version__
from mitrace.cli.streams import say
from mitrace.errors import MitraceError, UsageError

# Each command's module, and its line in --help.
COMMANDS = {
    "triage": ("trace", "all four probes at once: start here"),
    "faults": ("trace", "time lost to page faults, by cause and by code"),
    "thp": ("trace", "stalls for transparent huge pages: compaction, reclaim and khugepaged"),
    "syscalls": ("trace", "what entering the kernel costs, by syscall and by code"),
    "tcp": ("trace", "who retransmits, what recovery costs, and whether SACK is why"),
    "report": ("report", "the report of a saved capture, without root"),
    "verify": ("verify", "check that a capture is whole and unaltered"),
    "compare": ("compare", "did a change hurt, by how much, and can we tell?"),
    "watch": ("watch", "wait for an incident, and save the time before and after it"),
    "export": ("export", "Prometheus metrics, served or in a file"),
    "doctor": ("doctor", "what this host is, and what can be traced on it"),
    "demo": ("demo", "trace a built-in workload"),
}
INTERRUPTED = 130


def build_parser(only: str | None = None) -> argparse.ArgumentParser:
    """With `only`, the other commands are listed but not imported."""
    parser = argparse.ArgumentParser(
        prog="mitrace",
        description="Says how much of a process's time the kernel takes, why, and what to try.",
        epilog="Start with: sudo mitrace triage -p PID",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mitrace {__version__}")
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, (module_name, summary) in COMMANDS.items():
        # Abbreviations would turn every new flag into a break for somebody's script.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if only in (None, name):
            module = import_module(f"mitrace.cli.{module_name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = build_parser(only=words[0] if words else "")
    if not words:
        parser.print_help(sys.stderr)
        return UsageError.exit_code
    # For the commands that trace, what follows `--` is the command to run, whatever it looks like.
    command = None
    if "--" in words and words[0] not in ("report", "verify", "compare"):
        at = words.index("--")
        words, command = words[:at], words[at + 1 :]
    arguments = parser.parse_args(words, argparse.Namespace(command=command))
    try:
        exit_code: int = arguments.run(arguments)
    except MitraceError as error:
        say(f"mitrace: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        return INTERRUPTED
    return exit_code
