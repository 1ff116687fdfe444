"""Rewrites mitrace's tables of syscall names. Run it after `pip install --upgrade system-calls`.

That package is no dependency of mitrace because it brings a compiled one, which the single file
could not import.
"""

from __future__ import annotations

import textwrap

import system_calls

from scripts.support.cache import CHECKOUT

ABIS = ("x86_64", "i386", "arm64", "arm")
HEAD = '''"""Written by `python -m scripts.syscall_tables`, from the numbers in Linux {version} that
github.com/hrw/syscalls-table gathers. Names count up from 0, or from the number before them.
"""
'''


def words(numbers: dict[str, int]) -> str:
    found, expected = [], 0
    for name, number in sorted(numbers.items(), key=lambda call: call[1]):
        found += [name] if number == expected else [str(number), name]
        expected = number + 1
    return textwrap.fill(" ".join(found), 100)


def main() -> None:
    source = system_calls.syscalls()
    tables = (f'{abi.upper()} = """\n{words(source.load_arch_table(abi))}\n"""\n' for abi in ABIS)
    text = "\n".join([HEAD.format(version=source.linux_version), *tables])
    (CHECKOUT / "python/mitrace/host/syscall_tables.py").write_text(text)


if __name__ == "__main__":
    main()
