"""The man page and the shell completions, both made from the command line's parser."""

from __future__ import annotations

from importlib.metadata import metadata

import shtab
from argparse_manpage.manpage import Manpage
from mitrace.cli.main import build_parser

COMPLETIONS = {
    "bash": "bash-completion/completions/mitrace",
    "zsh": "zsh/site-functions/_mitrace",
    "fish": "fish/vendor_completions.d/mitrace.fish",
}


def shared_files() -> dict[str, str]:
    """Each file's text, by its place under a prefix's share/."""
    files = {path: shtab.complete(build_parser(), shell) for shell, path in COMPLETIONS.items()}
    return {"man/man1/mitrace.1": _man_page(), **files}


def _man_page() -> str:
    project = metadata("mitrace")
    page = Manpage(build_parser(), format="single-commands-section")
    page.description = project["Summary"]
    page.source = f"mitrace {project['Version']}"
    page.manual = "User Commands"
    return str(page)
