"""Debian's own builds of real servers: stripped, and without frame pointers."""

import subprocess
from glob import glob

import pytest

from tests.support.cli import Trace
from tests.support.servers import server

pytestmark = pytest.mark.host_only


def output(*argv, **options):
    return subprocess.check_output(list(map(str, argv)), text=True, **options)


def test_redis_overwritten_during_a_background_save(tmp_path):
    socket = tmp_path / "socket"
    settings = ["--port", 0, "--unixsocket", socket, "--dir", tmp_path, "--save", ""]
    slow_save = ["--rdb-key-save-delay", 100_000]  # so that it outlasts the writes
    write_keys = ["redis-benchmark", "-s", socket, "-t", "set", "-d", 1000, "-P", 32, "-r", 50_000]
    with server("redis-server", *settings, *slow_save, ready="ready to accept") as redis:
        output(*write_keys, "-n", 250_000)
        with Trace("faults", "-p", redis.pid) as trace:
            assert "started" in output("redis-cli", "-s", socket, "bgsave")
            output(*write_keys, "-n", 100_000)
            assert "rdb_bgsave_in_progress:1" in output("redis-cli", "-s", socket, "info")

    causes_ns = trace.report["total"]["faults"]["causes_ns"]
    causes_ns.pop("preempted", None)  # which says only how busy this machine is
    assert max(causes_ns, key=causes_ns.get) == "cow"
    assert trace.report["quality"]["whole_stack_share"] >= 0.95


FPM_CONFIG = """
[global]
error_log = {folder}/log
daemonize = no
[pool]
listen = {folder}/socket
pm = static
pm.max_children = 3
pm.max_requests = 5
"""
PAGE = '<?php $text = str_repeat("x", 8 << 20); $rows = range(1, 100000); echo getmypid();'


def test_php_fpm_with_recycled_workers(tmp_path):
    (tmp_path / "fpm.conf").write_text(FPM_CONFIG.format(folder=tmp_path))
    (tmp_path / "page.php").write_text(PAGE)
    php_fpm = max(glob("/usr/sbin/php-fpm*"))
    options = ["--no-php-ini", "--allow-to-run-as-root", "--force-stderr"]

    def serving_worker():
        request = {"REQUEST_METHOD": "GET", "SCRIPT_FILENAME": str(tmp_path / "page.php")}
        client = ["cgi-fcgi", "-bind", "-connect", tmp_path / "socket"]
        return int(output(*client, env=request, stdin=subprocess.DEVNULL).split()[-1])

    master = server(php_fpm, *options, "-y", tmp_path / "fpm.conf", ready="ready to handle")
    with master as fpm, Trace("faults", "-p", fpm.pid) as trace:
        workers = {serving_worker() for _ in range(100)}

    assert len(workers) >= 20
    report = trace.report
    assert workers <= {each["pid"] for each in report["processes"] if each["faults"]["count"]}
    assert report["quality"]["whole_stack_share"] >= 0.95
