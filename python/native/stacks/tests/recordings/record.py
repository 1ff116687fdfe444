"""Run by gdb: saves what the kernel would send of a program at its trap, and gdb's own stack."""

from pathlib import Path

import gdb

ROW_BYTES = 32


def register(name, frame):
    value = frame.read_register(name)
    return int(value) % (1 << 8 * value.type.sizeof)


def frames_from_leaf():
    frame = gdb.newest_frame()
    while frame:
        yield frame
        frame = frame.older()


def memory_rows(start, end):
    """Rows of zeros are left out."""
    for address in range(start - start % ROW_BYTES, end, ROW_BYTES):
        row = bytes(gdb.selected_inferior().read_memory(address, ROW_BYTES))
        if any(row):
            yield f"memory {address:x} {row.hex()}"


def lines():
    proc = Path(f"/proc/{gdb.selected_inferior().pid}")
    frames = list(frames_from_leaf())
    yield "gdb " + " ".join(frame.name() or "?" for frame in reversed(frames))

    leaf = frames[0]
    base = "ebp" if leaf.architecture().name() == "i386" else "rbp"
    yield "registers " + " ".join(f"{register(name, leaf):x}" for name in ("pc", "sp", base))

    image = [int(field) for field in (proc / "stat").read_text().split()[25:28]]
    yield "image " + " ".join(f"{address:x}" for address in image)

    for line in (proc / "maps").read_text().splitlines():
        addresses, permissions, offset, _, inode, *path = line.split()
        if inode != "0" or not path:
            yield f"map {addresses} {permissions} {offset} {Path(*path).name}".rstrip()

    yield from memory_rows(register("sp", leaf), image[2])


for command in (
    "set backtrace past-main on",
    "set startup-with-shell off",
    "handle SIGUSR1 nostop noprint",
    "unset environment",
    "run",
):
    gdb.execute(command)
Path(globals()["output"]).write_text("\n".join(lines()) + "\n")
