"""The flags that several commands share, and what they mean."""

from __future__ import annotations

import os
import shlex
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace, _ArgumentGroup
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mitrace.cli import values
from mitrace.cli.streams import say
from mitrace.errors import UsageError
from mitrace.host import target as targets
from mitrace.host.companions import COMPANIONS
from mitrace.model.capture import Capture
from mitrace.model.report import LEVELS, Verdict
from mitrace.probes import PROBES
from mitrace.registry import about, has_bpftrace_script
from mitrace.render import FORMATS, MEMORY_FORMATS
from mitrace.trace.backend import BACKENDS, Options
from mitrace.units import SECOND

if TYPE_CHECKING:
    from mitrace.store.writer import CaptureWriter

NAMED_TARGETS = ("comm", "cgroup", "unit", "container", "pod")
DEFAULT_BUDGET = 0.02
# The commands that run for days, and their intervals: most of mitrace's own work is done in each.
FRUGAL_INTERVALS_S = {"watch": 2, "export": 5}
UNBUDGETED_COMMANDS = [probe for probe in PROBES if not about(probe).budgeted]
FAIL_ON_MET = 1
REPORT_SUFFIXES = {f".{name}": name for name in FORMATS} | {
    ".htm": "html",
    ".md": "markdown",
    ".perfetto-trace": "perfetto",
    ".pftrace": "perfetto",
    ".txt": "text",
}


def add_target(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (TARGET | -- COMMAND...)"
    group = parser.add_argument_group("target, or `-- COMMAND...` to start one")
    one = group.add_mutually_exclusive_group()
    add_pids(one, "these processes, or those in this PID file, with their descendants")
    one.add_argument("--port", type=values.port, help="whatever listens on this TCP or UDP port")
    one.add_argument("--comm", metavar="NAME", help="processes of this name, also later ones")
    one.add_argument("--cgroup", metavar="PATH", help="processes in or below this cgroup")
    one.add_argument("--unit", metavar="NAME", help="processes of this systemd unit")
    one.add_argument("--container", metavar="NAME", help="a container, by its name or its id")
    one.add_argument("--pod", metavar="NAMESPACE/NAME", help="a Kubernetes pod on this node")
    one.add_argument("--all", action="store_true", help="the whole host, except mitrace")
    group.add_argument("--no-children", action="store_true", help="leave out descendants")


def add_pids(group: ArgumentParser | _ArgumentGroup, meaning: str) -> None:
    group.add_argument(
        "-p",
        "--pid",
        type=values.checked_pids,
        nargs="+",
        action="extend",
        metavar="PID[,PID]",
        help=meaning,
    )


def by_pids(typed: Sequence[str], children: bool) -> targets.Target:
    try:
        return targets.pids([pid for it in typed for pid in values.pids(it)], children)
    except ArgumentTypeError as error:
        raise UsageError(f"{error}.") from error


def has_target(arguments: Namespace) -> bool:
    given = arguments.pid or arguments.port or _named_by(arguments) or arguments.all
    return bool(given) or arguments.command is not None


def check_target(arguments: Namespace) -> None:
    """All that can be told without looking at a host."""
    by_pid = arguments.pid or arguments.port
    broad = _named_by(arguments) or arguments.all
    if arguments.command is not None:
        if by_pid or broad:
            raise UsageError("give either a target or `-- COMMAND`, not both.")
        if not arguments.command:
            raise UsageError("a command must follow `--`.")
    elif not has_target(arguments):
        raise UsageError("what shall be traced? Give -p PID, `-- COMMAND`, or a target in --help.")
    if broad and arguments.no_children:
        raise UsageError("--no-children goes with -p, --port or `-- COMMAND`.")


def target(arguments: Namespace) -> targets.Target:
    targets.require_own_proc()
    check_target(arguments)
    children = not arguments.no_children
    if arguments.command:
        return targets.command(arguments.command, children)
    if arguments.pid:
        return by_pids(arguments.pid, children)
    if arguments.port:
        return _with_its_hint(targets.port(arguments.port, children))
    if kind := _named_by(arguments):
        name = getattr(arguments, kind)
        return _with_its_hint(targets.comm(name) if kind == "comm" else targets.cgroup(kind, name))
    return targets.whole_host()


def _named_by(arguments: Namespace) -> str | None:
    return next((kind for kind in NAMED_TARGETS if getattr(arguments, kind) is not None), None)


def _with_its_hint(found: targets.Target) -> targets.Target:
    if found.hint:
        say(f"mitrace: {found.hint}")
    return found


def add_tracing(parser: ArgumentParser, default_duration: str, default_interval: str = "") -> None:
    group = parser.add_argument_group("tracing")
    command = parser.prog.split()[-1]
    interval_s = FRUGAL_INTERVALS_S.get(command, 1)
    default_interval = default_interval or f"{interval_s} s"
    if command not in (*PROBES, "demo"):
        add_probe(group)
    group.add_argument(
        "-d",
        "--duration",
        type=values.duration_ns,
        metavar="TIME",
        help=f"how long, such as 30 or 5m; 0 is until Ctrl-C (default: {default_duration})",
    )
    group.add_argument(
        "-i",
        "--interval",
        type=values.interval_ns,
        default=interval_s * SECOND,
        metavar="TIME",
        help=f"the length of an interval (default: {default_interval})",
    )
    group.add_argument(
        "--budget",
        type=values.budget,
        default=SUPPRESS,
        metavar="SHARE",
        help="the most that tracing may cost the target, such as 2%%, or off "
        f"(default: off for {', '.join(UNBUDGETED_COMMANDS)}; else 2%%)",
    )
    group.add_argument(
        "--backend",
        type=str.lower,
        choices=BACKENDS,
        default="core",
        help="core is mitrace's own programs; bpftrace runs the bundled scripts, which see less "
        "and cost more (default: core)",
    )
    add_norms(parser)


def add_probe(group: _ArgumentGroup) -> None:
    group.add_argument(
        "--probe",
        type=values.probes,
        action="extend",
        metavar="NAME[,NAME]",
        help=f"only these of {', '.join(PROBES)}",
    )


def add_companions(parser: ArgumentParser) -> None:
    parser.add_argument_group("other tools").add_argument(
        "--with",
        dest="companions",
        type=values.companion_names,
        action="extend",
        metavar="TOOL[,TOOL]",
        help=f"keep the output of these tools of libbpf-tools or bcc: {', '.join(COMPANIONS)}",
    )


def _focus(arguments: Namespace) -> str | None:
    command: str = arguments.subcommand
    return command if command in PROBES and about(command).needs else None


def _probes(arguments: Namespace) -> list[str]:
    if _focus(arguments):
        if arguments.backend != "core":
            raise UsageError(f"{arguments.subcommand} needs --backend core.")
        return list(PROBES)
    if arguments.subcommand in PROBES:
        return [arguments.subcommand]
    if arguments.probe:
        needed = [it for probe in arguments.probe for it in (probe, *about(probe).needs)]
        return [probe for probe in PROBES if probe in needed]
    return [it for it in PROBES if arguments.backend == "core" or has_bpftrace_script(it)]


def options(arguments: Namespace, default_duration_ns: int | None) -> Options:
    duration_ns = default_duration_ns if arguments.duration is None else arguments.duration
    default_budget = None if arguments.subcommand in UNBUDGETED_COMMANDS else DEFAULT_BUDGET
    if arguments.backend == "bpftrace":
        default_budget = None
        if getattr(arguments, "budget", None):
            raise UsageError("bpftrace measures every event, so --budget needs --backend core.")
    return Options(
        probes=_probes(arguments),
        duration_ns=duration_ns or None,
        interval_ns=arguments.interval,
        budget=getattr(arguments, "budget", default_budget),
        backend=arguments.backend,
        companions=list(dict.fromkeys(getattr(arguments, "companions", None) or [])),
        frugal=arguments.subcommand in (*FRUGAL_INTERVALS_S, "top"),
        focus=_focus(arguments),
        **_norms(arguments),
    )


def add_norms(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what is normal")
    group.add_argument(
        "--slow",
        type=values.slow_ns,
        metavar="TIME",
        help="a request is slow from this long, such as 250ms (default: 100ms)",
    )
    group.add_argument(
        "--ignore",
        type=values.ignored,
        action="extend",
        metavar="PEER|:PORT[,...]",
        help="waits for this peer, or requests on this port, are meant to be long: no alarm",
    )


def _norms(arguments: Namespace) -> dict[str, Any]:
    """The options that were given."""
    given = {"slow_ns": arguments.slow, "ignore": list(dict.fromkeys(arguments.ignore or []))}
    return {name: value for name, value in given.items() if value}


def with_norms(capture: Capture, arguments: Namespace) -> Capture:
    """A capture is judged as it was traced, unless the flags say otherwise."""
    header = capture.header
    return replace(capture, header=replace(header, options=header.options | _norms(arguments)))


def add_output(parser: ArgumentParser, formats: Sequence[str] = FORMATS) -> None:
    group = parser.add_argument_group("output")
    one = group.add_mutually_exclusive_group()
    one.add_argument(
        "--format",
        type=values.output_format,
        choices=formats,
        default="text",
        metavar="FORMAT",
        help=f"of standard output: {', '.join(formats)}",
    )
    one.add_argument(
        "--json", dest="format", action="store_const", const="json", help="short for --format json"
    )
    if "folded" in formats:
        group.add_argument(
            "--lines",
            action="store_true",
            help="give frames their file:line in folded, svg and speedscope",
        )
        group.add_argument(
            "--memory",
            action="store_true",
            help="draw the memory that was added and kept, in bytes, in folded and svg",
        )
    one.add_argument(
        "--full",
        dest="format",
        action="store_const",
        const="full",
        help="as text, with all that does not fit one screen",
    )
    group.add_argument(
        "--fail-on",
        type=str.lower,
        choices=LEVELS,
        metavar="LEVEL",
        help="exit 1 if a verdict is at least info, warning or critical",
    )


def add_saving(parser: ArgumentParser, what: str = "the capture") -> None:
    group = parser.add_argument_group("saving")
    group.add_argument(
        "-o",
        "--output",
        type=values.output_path,
        metavar="FILE",
        help=f"also save {what}; by convention NAME.mitrace",
    )
    group.add_argument("--force", action="store_true", help="let -o overwrite a file")


def saving(
    arguments: Namespace, all_or_nothing: bool = False
) -> AbstractContextManager[CaptureWriter | None]:
    """Claims the file of `-o`, if there is one."""
    if arguments.output is None:
        return nullcontext()
    _refuse_the_name_of_a_report(arguments)
    from mitrace.store.writer import CaptureWriter

    # What is not all or nothing is a trace under way, which cannot wait for a disk.
    return CaptureWriter(arguments.output, arguments.force, all_or_nothing, live=not all_or_nothing)


def _refuse_the_name_of_a_report(arguments: Namespace) -> None:
    if wanted := REPORT_SUFFIXES.get(os.path.splitext(arguments.output)[1].lower()):
        capture = shlex.quote(getattr(arguments, "file", "NAME.mitrace"))
        raise UsageError(
            f"-o saves a capture, which is no {wanted} file. For that, run: "
            f"mitrace report {capture} --format {wanted} > {shlex.quote(arguments.output)}"
        )


def check_output(arguments: Namespace) -> None:
    if arguments.memory and arguments.format not in MEMORY_FORMATS:
        raise UsageError("--memory goes with --format svg or --format folded.")


def fail_on(arguments: Namespace, verdicts: Iterable[Verdict]) -> int:
    met = arguments.fail_on and any(verdict.reaches(arguments.fail_on) for verdict in verdicts)
    return FAIL_ON_MET if met else 0
