"""What each kernel can and cannot show. docs/install.md has the table that these tests keep."""

import json

import pytest
from mitrace.host.files import read_int

from tests.support.cli import WITHOUT_BTF, mitrace

UNAVAILABLE = {"arm64": {"syscalls.tlb_flushes_per_s"}}
TAINT_OOPS = 1 << 7


def test_what_a_kernel_lacks_is_null_with_its_note(lab_kernel):
    probes = json.loads(mitrace("doctor", "--json").stdout)["probes"]
    gaps = {path: why for it in probes.values() for path, why in it["unavailable"].items()}
    assert gaps.keys() == UNAVAILABLE.get(lab_kernel, set())

    report = json.loads(mitrace("triage", "--json", "--", "true").stdout)
    assert report["total"]["syscalls"]["count"] > 0
    for path, why in gaps.items():
        probe, figure = path.split(".")
        assert report["total"][probe][figure] is None
        assert why in report["quality"]["notes"]


def test_without_btf_it_exits_3_and_says_so():
    assert "no BTF" in mitrace("triage", "--", "true", prefix=WITHOUT_BTF, expect=3).stderr


@pytest.mark.lab_full
@pytest.mark.guest(append="lockdown=integrity")
def test_under_integrity_lockdown_it_works():
    report = json.loads(mitrace("triage", "--json", "--", "true").stdout)
    assert {"faults", "thp", "syscalls", "tcp"} <= report["total"].keys()


@pytest.mark.guest(append="lockdown=confidentiality")
@pytest.mark.parametrize("backend", ["core", "bpftrace"])
def test_under_confidentiality_lockdown_it_exits_3_and_does_no_harm(backend):
    refused = mitrace("faults", "--backend", backend, "--", "true", expect=3)
    assert "lockdown=confidentiality" in refused.stderr
    assert "BTF" not in refused.stderr
    assert not read_int("/proc/sys/kernel/tainted") & TAINT_OOPS
