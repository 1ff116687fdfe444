"""Healthy servers with CPU to spare raise no alarm, however dear KPTI makes their syscalls."""

import json

import pytest

from tests.servers.incidents import WEB
from tests.servers.stage import Stage
from tests.support.cli import mitrace, verdicts

# By instructions, so that the load generator on the other CPU does not slow the server unseen.
pytestmark = [pytest.mark.guest(cpu="Nehalem", instruction_clock=True), pytest.mark.lab_full]


def redis(stage):
    return stage.redis(), stage.running("redis-cli", "-r", -1, "-i", 0.005, "ping", ready="PONG")


def nginx(stage):
    return stage.nginx("return 200 ok;"), stage.load(WEB, clients=1, pause_s=0.02)


def php_fpm(stage):
    return stage.php_fpm(), stage.load(WEB, clients=1, pause_s=0.02, warm_up_s=1)


def postgres(stage):
    script = 'while echo "SELECT 41 + 1;"; do sleep 0.02; done | psql -h 127.0.0.1 -U shop postgres'
    return stage.postgres(), stage.running("sh", "-c", script, ready="42")


@pytest.mark.parametrize("server", [redis, nginx, php_fpm, postgres])
def test_it_raises_no_alarm(server):
    with Stage() as stage:
        pid, load = server(stage)
        with load:
            report = json.loads(mitrace("triage", "-p", pid, "-d", 5, "--json").stdout)
    assert report["host"]["pti"]
    assert report["total"]["syscalls"]["count"] > 200
    assert verdicts(report, "warning") == []
