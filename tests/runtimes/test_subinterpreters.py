"""Python's frames in an interpreter other than the first."""

import shutil
import socket
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from mitrace.model.stacks import marker

from scripts.support.runtimes import Debian
from tests.runtimes.launch import (
    IN_A_ROOT,
    PROGRAMS,
    builds,
    in_language,
    stacks_in,
    trace_for,
    weight_of,
)
from tests.runtimes.split import check_split
from tests.support.cli import Trace
from tests.support.waiting import wait_until
from tests.support.workload import Workload

pytestmark = pytest.mark.host_only
BORROWING = """
import threading, _xxsubinterpreters as interpreters
work = "print('ready', flush=True)\\nwhile True: pass"
threading.Thread(target=interpreters.run_string, args=(interpreters.create(), work)).start()
threading.Event().wait()
"""
APACHE = """
LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
LoadModule wsgi_module /usr/lib/apache2/modules/mod_wsgi.so
ServerName shop
Listen 127.0.0.1:{port}
PidFile /tmp/pid
ErrorLog /tmp/log
User nobody
Group #65534
WSGIScriptAlias / /tmp/shop.wsgi
"""


@pytest.mark.parametrize("build", builds("python"))
@pytest.mark.slow
def test_the_split_is_found_in_a_subinterpreter(build, tmp_path):
    check_split(build, "cpu", tmp_path, program="subinterpreter")


@pytest.mark.slow
def test_also_while_it_waits_without_the_global_lock(tmp_path):
    check_split("python", "waits", tmp_path, program="subinterpreter")


def test_a_thread_that_borrows_anothers_state_says_that_it_was_not_read(tmp_path):
    """Before 3.13 this runs in the state of the thread that made the interpreter."""
    with Workload(Path("/usr/bin/python3"), "-c", BORROWING) as workload:
        stacks, _ = trace_for(0.3, "cpu", workload.pid, tmp_path)
    assert max(stacks, key=stacks.get)[0] == marker("python frames not read")


@pytest.mark.slow
def test_an_application_under_mod_wsgi(tmp_path):
    root = Debian("bookworm", "apache2-bin libapache2-mod-wsgi-py3").root("mod-wsgi")
    (root / "etc/passwd").write_text("nobody:x:65534:65534::/tmp:/bin/false\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "conf").write_text(APACHE.format(port=port))
    shutil.copy(PROGRAMS / "shop.wsgi", tmp_path)
    tmp_path.chmod(0o755)
    prefix = ["unshare", "--mount", "sh", "-c", f"echo ready; {IN_A_ROOT}", root, tmp_path]

    def interpreter():
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/") as response:
            return response.read()

    apache = Workload(Path("/usr/sbin/apache2"), "-X", "-d", "/tmp", "-f", "conf", prefix=prefix)
    with apache:
        wait_until((tmp_path / "pid").exists)
        assert interpreter(), "only the main one has no name"
        with Trace("cpu", "-p", apache.pid, "-o", tmp_path / "capture"):
            until = time.monotonic() + 2
            while time.monotonic() < until:
                interpreter()

    stacks = stacks_in(tmp_path / "capture", "cpu")
    own_ns = weight_of(
        stacks, lambda it: [frame.name for frame in in_language(it)[:2]] == ["application", "total"]
    )
    print(f"in the application {own_ns / sum(stacks.values()):.1%}")
    assert own_ns > 0.9 * sum(stacks.values())
