"""Each way for faults to be slow gets its own cause and verdict, and no other's.

`triage` runs the faults probe, and must also rank the right verdict above the other probes'.
"""

import pytest

from tests.support import incidents
from tests.support.blind import check_net
from tests.support.cli import Trace, verdict, verdicts
from tests.support.network import lossy_sender
from tests.support.observe import findings, observe

pytestmark = incidents.machine

# The recipe, the kernel's counter that proves it worked, and what mitrace must say.
# A limit of its cgroup is what makes the disk slow.
STAGED = {
    "cgroup_limit": ("pswpout", "cgroup_reclaim", "faults.reclaim", "grow"),
    "direct_reclaim": ("pgsteal_direct", "reclaim", "faults.reclaim", "grow"),
    "slow_disk": ("pgmajfault", "io", "disk.throttled", "look_up_rows"),
    "slow_swap": ("pswpin", "io", "disk.throttled", "look_up_rows"),
    "address_space_lock": ("pgfault", "lock", "faults.lock", "serve_requests"),
    "numa_balancing": ("numa_hint_faults", "numa", "faults.numa", "roam"),
}
MEMORY_VERDICTS = {id_ for _, _, id_, _ in STAGED.values()} | {"thp.compaction", "faults.slow"}
ALWAYS = ("cgroup_limit", "slow_disk")
full = pytest.mark.lab_full


@pytest.mark.parametrize(
    "recipe", [pytest.param(it, marks=[] if it in ALWAYS else [full]) for it in STAGED]
)
def test_an_incident_gets_its_own_cause_and_verdict(recipe):
    counter, cause, id_, function = STAGED[recipe]
    with getattr(incidents, recipe)() as victim:
        seen = observe(victim, "triage")

    assert seen.rise[counter] > 100
    causes_ns = seen.triage["total"]["faults"]["causes_ns"]
    assert max(causes_ns.keys() - {"preempted", "anon"}, key=causes_ns.get) == cause
    # A host that is out of memory also makes its allocator sleep, between tries at reclaim.
    others = MEMORY_VERDICTS - {id_} - ({"faults.slow"} if recipe == "direct_reclaim" else set())
    assert others.isdisjoint(findings(seen.triage))
    assert findings(seen.triage)[0] == id_
    assert function in " ".join(verdict(seen.triage, id_)["evidence"])
    assert "unexplained" not in findings(seen.triage)
    check_net(seen.captures["triage"])


@full
def test_a_starved_process_waits_for_a_cpu_and_memory_is_not_blamed():
    with incidents.cpu_starvation() as victim:
        report = observe(victim, "triage").triage
    # Before and after its work, it waits on a pipe.
    assert verdicts(report, "info") in (["cpu.waiting"], ["cpu.waiting", "unclear"])
    assert "faults.ok" in verdicts(report)


@full
def test_two_incidents_at_once_are_both_named():
    with (
        incidents.slow_disk() as reader,
        lossy_sender() as (sender, _),
        Trace("triage", "-p", reader.pid, sender.pid) as trace,
    ):
        sender.start()
        reader.go()
        sender.result()
    assert verdict(trace.report, "disk.throttled")["pids"] == [reader.pid]
    assert verdict(trace.report, "tcp.loss")["pids"] == [sender.pid]
    assert set(findings(trace.report)[:2]) == {"disk.throttled", "tcp.loss"}
