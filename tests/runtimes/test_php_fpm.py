"""php-fpm, with opcache on and off, and with workers that are forked during the trace."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import pytest

from scripts.support.runtimes import BUILDS, Debian, root_of
from tests.runtimes.launch import IN_A_ROOT, PROGRAMS
from tests.runtimes.split import check_capture
from tests.support.cli import Trace
from tests.support.waiting import wait_until

pytestmark = pytest.mark.host_only
REQUESTS, REQUESTS_A_WORKER = 60, 10
CONFIG = f"""
[global]
error_log = {{folder}}/log
[shop]
listen = {{folder}}/socket
pm = static
pm.max_children = 1
pm.max_requests = {REQUESTS_A_WORKER}
"""
WITH_FPM = [it for it in BUILDS if it.startswith("php") and isinstance(BUILDS[it], Debian)]


def line_of(text):
    lines = (PROGRAMS / "request.php").read_text().splitlines()
    return 1 + next(at for at, line in enumerate(lines) if text in line)


@contextmanager
def fpm(build, folder, opcache):
    """Its PID, and a function that makes one request."""
    if build == "php":
        program, prefix, inside = max(glob("/usr/sbin/php-fpm*")), [], folder
    else:
        program, inside = f"/usr/sbin/php-fpm{build[4:]}", Path("/tmp")
        prefix = ["unshare", "--mount", "sh", "-c", IN_A_ROOT, root_of(build), folder]
    shutil.copy2(PROGRAMS / "request.php", folder)
    (folder / "fpm.conf").write_text(CONFIG.format(folder=inside))
    settings = ["-d", "zend_extension=opcache", "-d", "opcache.file_update_protection=0"] * opcache
    argv = [*prefix, program, "-n", *settings, "-F", "-R", "-y", inside / "fpm.conf"]

    def request():
        asked = {"SCRIPT_FILENAME": str(inside / "request.php"), "REQUEST_METHOD": "GET"}
        client = [shutil.which("cgi-fcgi"), "-bind", "-connect", folder / "socket"]
        return subprocess.check_output(client, env=asked, stdin=subprocess.DEVNULL, text=True)

    with subprocess.Popen(argv, start_new_session=True) as server:
        try:
            wait_until(lambda: (folder / "socket").exists() or server.poll() is not None)
            yield server.pid, request
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.mark.parametrize("opcache", [True, False])
@pytest.mark.parametrize(
    "build", ["php", *(pytest.param(it, marks=pytest.mark.slow) for it in WITH_FPM)]
)
@pytest.mark.quick("php-True")
def test_workers_that_come_and_go(build, opcache, tmp_path):
    capture = tmp_path / "fpm.mitrace"
    with (
        fpm(build, tmp_path, opcache) as (pid, request),
        Trace("faults", "-p", pid, "-i", 0.25, "-o", capture) as trace,
    ):
        answers = [request() for _ in range(REQUESTS)]
    assert {it.split()[-1] for it in answers} == {"cached" if opcache else "compiled"}
    assert len(trace.report["processes"]) > REQUESTS // REQUESTS_A_WORKER

    traces = [
        [("{main}", line_of("->heavy()")), ("Report::heavy", line_of("$i < 12"))],
        [("{main}", line_of("::light()")), ("Report::light", line_of("$i < 4"))],
    ]
    check_capture(capture, "faults", traces, "\n".join(answers))
