"""With no hint, `triage` puts the cause first, and raises no alarm on the healthy twin."""

import pytest

from tests.servers import trial
from tests.servers.incidents import INCIDENTS
from tests.support.blind import check_net
from tests.support.schema import validate


def check_account(report):
    validate(report)
    account = report["total"]["account"]
    assert sum(account["parts_ns"].values()) == account["thread_ns"]
    assert account["parts_ns"]["unknown"] < 0.02 * account["thread_ns"], report["total"]["waits"]


@pytest.mark.parametrize("name", INCIDENTS)
@pytest.mark.quick(
    "slow_database_behind_php",
    "python_worker_in_blpop",
    "mutex_held_during_a_call_in_go",
)
def test_the_cause_comes_first_and_its_twin_is_healthy(name, tmp_path):
    tried = trial.run(name, tmp_path)

    assert list(tried.flaws()) == []
    for phase in filter(None, (tried.idle, tried.loaded, tried.sick)):
        check_account(phase.report)
    assert [it["summary"] for it in tried.false_alarms] == []
    assert tried.loaded.report["total"]["syscalls"]["count"] > 50, "the twin had no load"
    if tried.sick:
        assert tried.outcome() == trial.RIGHT, tried.first
        assert tried.names_the_culprit, tried.first
    if tried.incident.net:
        check_net(tried.sick.capture)
