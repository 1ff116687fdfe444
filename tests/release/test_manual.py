"""The man page and the completions, as man and the shells see them."""

import os
import re

import pytest
from mitrace.cli.main import COMMANDS

from tests.release.artefacts import DIST, run
from tests.support.cli import mitrace

SHARE = DIST / "share"


@pytest.mark.parametrize("command", COMMANDS)
def test_the_man_page_has_each_command_and_flag(command):
    page = SHARE / "man/man1/mitrace.1"
    text = run("man", "--nh", "--local-file", page, env=os.environ | {"MANWIDTH": "200"})
    assert f"mitrace {command}\n" in text
    flags = re.findall(r"^  (?:-\w.*, )?(--[a-z-]+)", mitrace(command, "--help").stdout, re.M)
    assert [flag for flag in flags if flag not in text and flag != "--help"] == []


def test_bash_completes_a_flag():
    script = f"""
        source '{SHARE}/bash-completion/completions/mitrace'
        COMP_WORDS=(mitrace faults --dur) COMP_CWORD=2
        $(complete -p mitrace | sed 's/.*-F //')
        echo "${{COMPREPLY[@]}}"
    """
    assert run("bash", "-c", script) == "--duration\n"


def test_fish_completes_a_flag():
    script = f"""
        source '{SHARE}/fish/vendor_completions.d/mitrace.fish'
        complete --do-complete 'mitrace faults --dur'
    """
    assert run("fish", "--no-config", "-c", script).split()[0] == "--duration"


def test_zsh_finds_and_loads_the_completion():
    script = f"""
        fpath+='{SHARE}/zsh/site-functions'
        autoload compinit && compinit -u -D && autoload +X _mitrace && echo $_comps[mitrace]
    """
    assert run("zsh", "-f", "-c", script) == "_mitrace\n"
