"""The examples with which every `--help` ends."""

from __future__ import annotations

EXAMPLES = {
    "": {
        "sudo mitrace triage -p 4121": "why is this process slow?",
        "sudo mitrace top": "which process is the sick one?",
        "mitrace report slow.mitrace": "read a capture that -o saved",
        "mitrace help triage": "all about one command",
    },
    "triage": {
        "sudo mitrace triage -p 4121": "a process and its children, for 10 s",
        "sudo mitrace triage --port 8080 -d 30": "whatever listens there, for 30 s",
        "sudo mitrace triage --unit php-fpm -o slow.mitrace": "and keep the evidence",
        "sudo mitrace triage -- make -j8": "a command, from start to end",
    },
    "top": {
        "sudo mitrace top": "the whole host; ? lists the keys",
        "sudo mitrace top --by unit": "a row for each systemd unit or container",
        "mitrace top slow.mitrace": "replay a capture",
        "sudo mitrace top -i 10 -d 5m > top.log": "plain frames",
    },
    "report": {
        "mitrace report slow.mitrace": "the first screen again",
        "mitrace report slow.mitrace --format html > slow.html": "a page to explore and share",
        "mitrace report slow.mitrace --format perfetto > slow.pftrace": "the slowest requests",
        "mitrace report slow.mitrace --from 03:12:09 --to 03:12:30": "only these seconds",
    },
    "verify": {"mitrace verify slow.mitrace": "exits 1 if it is damaged or cut short"},
    "compare": {
        "mitrace compare before.mitrace after.mitrace": "one capture on each side",
        "mitrace compare old/ --vs new/ --fail-on warning": "folders of runs, as a gate in CI",
    },
    "watch": {
        "sudo mitrace watch --unit php-fpm --output-dir captures": "save each incident",
        "sudo mitrace watch --all --output-dir captures --on critical": "only the worst",
    },
    "export": {
        "sudo mitrace export --unit php-fpm": "serve them on this host alone",
        "sudo mitrace export --all --textfile mitrace.prom": "keep them in a file",
    },
    "doctor": {
        "sudo mitrace doctor": "can each probe attach here, and if not, why?",
        "sudo mitrace doctor -p 4121": "can the functions of its language be named?",
    },
    "demo": {"sudo mitrace demo": "see a report without a sick process at hand"},
}
OF_A_PROBE = {
    "sudo mitrace {} -p 4121": "a process and its children, for 10 s",
    "sudo mitrace {} --comm nginx -d 1m --json": "all of that name, for a script",
    "sudo mitrace {} --unit redis --format svg > redis.svg": "as a flame graph",
}


def epilog(command: str) -> str:
    """A comment is above its command, so that neither is wrapped on a narrow terminal."""
    examples = EXAMPLES.get(command, OF_A_PROBE).items()
    return "examples:\n" + "\n".join(f"  # {why}\n  {it.format(command)}" for it, why in examples)
