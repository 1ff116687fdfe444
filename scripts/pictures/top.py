"""The README's picture of `mitrace top`, from a capture of a guest with a few sick services.

With `--record`, it first stages those anew, and has `top` save the capture.
"""

from __future__ import annotations

import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from mitrace.store.reader import open_capture
from mitrace.store.writer import save_capture

from scripts.pictures.terminal import DARK, as_html, photograph
from scripts.support.cache import CHECKOUT
from tests.replays.record import ENTER, GUEST_OUT, refuse_our_paths
from tests.support.askers import Asker
from tests.support.terminal import Terminal
from tests.support.workload import Workload, workload_path
from tests.vm.guest import Guest
from tests.vm.machine import in_guest

CAPTURE = Path(__file__).with_name("host.mitrace")
PICTURE = CHECKOUT / "docs/pictures/top.png"

# Each service's workload, and the second at which it starts on that.
SERVICES = {
    "indexer": (("busy", 10**6), 0),
    "search": (("waits", "answer", 10**4, 15), 0),
    "mailer": (("waits", "timer", 10**4, 100), 0),
    "scheduler": (("waits", "timer", 10**4, 500), 0),
    "gateway": (("waits", "crowd", 8), None),
    "shop": (("waits", "flock", 10**4, 200), 14),
    "logger": (("waits", "pipe", 14, 250), 22),
}
# Each server's port, the pause between its client's requests, and how long those take in turn.
SERVERS = {
    "checkout": (8080, 0.04, [4, 6, 5, 8] * 5 + [350]),
    "catalog": (8081, 0.02, [1, 2, 1, 3]),
}
LENGTH_S = 28
# The least at which the columns of requests leave room for all the others.
COLUMNS, ROWS = 102, 24


def as_a_unit(running: ExitStack, name: str, workload: str, *arguments: object) -> Workload:
    program = Path(shutil.copy(workload_path(workload), f"/tmp/{name}"))
    service = running.enter_context(Workload(program, *arguments))
    (cgroup := Path(f"/sys/fs/cgroup/{name}.service")).mkdir()
    children = Path(f"/proc/{service.pid}/task/{service.pid}/children").read_text()
    for pid in (service.pid, *children.split()):
        (cgroup / "cgroup.procs").write_text(str(pid))
    return service


@contextmanager
def asking(pid: int, port: int, pause_s: float, lengths_ms: Sequence[int]) -> Iterator[None]:
    enough = threading.Event()

    def ask() -> None:
        with Asker(pid, ("127.0.0.1", port)) as client:
            for length_ms in cycle(lengths_ms):
                client.ask(f"wait {length_ms}")
                if enough.wait(pause_s):
                    return

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield
    finally:
        enough.set()
        thread.join()


def stage() -> None:
    with ExitStack() as running:
        starts = {as_a_unit(running, name, *it): second for name, (it, second) in SERVICES.items()}
        pids = [as_a_unit(running, name, "answers", it[0]).pid for name, it in SERVERS.items()]
        Path("/sys/fs/cgroup/indexer.service/cpu.max").write_text("25000")
        top = running.enter_context(Terminal("top", "-i", 1, cwd=GUEST_OUT))
        top.wait_for("VERDICT")
        for pid, load in zip(pids, SERVERS.values()):
            running.enter_context(asking(pid, *load))
        for second in range(LENGTH_S):
            for service in (it for it in starts if starts[it] == second):
                service.start()
            top.watch(seconds=1)
        top.press("s", until="Saved")
        top.finish("q")


def record() -> None:
    with tempfile.TemporaryDirectory() as out:
        done = Guest(out=Path(out), instruction_clock=True).run(
            f"{ENTER} && python -m {__spec__.name}"
        )
        if done.returncode:
            sys.exit(done.stderr)
        keep(*Path(out).glob("*.mitrace"))


def keep(saved: Path) -> None:
    """Without this script's own process, whose frames name the paths of this machine."""
    with open_capture(saved) as capture:
        intervals = list(capture.intervals)
    for interval in intervals:
        interval.processes = {
            key: it for key, it in interval.processes.items() if it.comm != "python"
        }
    save_capture(replace(capture, intervals=intervals), saved, force=True)
    refuse_our_paths(saved)
    shutil.copyfile(saved, CAPTURE)


def draw() -> None:
    with Terminal("top", CAPTURE, columns=COLUMNS, rows=ROWS) as top:
        top.wait_for("VERDICT")
        photograph(as_html(top.screen, DARK), PICTURE)


if __name__ == "__main__":
    if in_guest():
        stage()
    else:
        if "--record" in sys.argv:
            record()
        draw()
