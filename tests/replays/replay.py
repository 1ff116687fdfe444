"""Runs the command line on recorded captures, in this process and alike on any machine."""

import os
import tempfile
from contextlib import ExitStack, redirect_stdout
from functools import cache
from pathlib import Path
from unittest import mock

from mitrace.cli.main import main

CAPTURES = Path(__file__).with_name("captures")
STDOUT = 1


def recorded():
    """The names of the scenes that have a capture, or a folder of them."""
    return sorted(path.stem for path in CAPTURES.iterdir())


def runs_of(scene):
    if (CAPTURES / scene).is_dir():
        return sorted(f"{scene}/{path.name}" for path in (CAPTURES / scene).iterdir())
    return [f"{scene}.mitrace"]


def report(capture, format):
    return mitrace("report", capture, "--format", format)


def compare(before, after, format):
    return mitrace("compare", *runs_of(before), "--vs", *runs_of(after), "--format", format)


@cache
def mitrace(*arguments):
    """What it prints to a file, when run in the folder of captures with an empty environment."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output, ExitStack() as undo:
        undo.enter_context(mock.patch.dict(os.environ, clear=True))
        undo.callback(os.chdir, os.getcwd())
        os.chdir(CAPTURES)
        # mitrace writes to the descriptor, and asks `sys.stdout` whether it is a terminal.
        undo.enter_context(redirect_stdout(output))
        original = os.dup(STDOUT)
        undo.callback(os.close, original)
        undo.callback(os.dup2, original, STDOUT)
        os.dup2(output.fileno(), STDOUT)

        assert main(arguments) == 0
        output.seek(0)
        return output.read()
