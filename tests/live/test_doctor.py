"""`mitrace doctor` says what a trace would find."""

import json
import os

import pytest
from mitrace.probes import PROBES

from tests.support.cli import WITHOUT_BTF, mitrace

NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


def doctor(*prefix):
    return json.loads(mitrace("doctor", "--json", prefix=prefix).stdout)


def test_every_probe_loads_on_this_kernel():
    found = doctor()
    print(json.dumps(found["probes"]))
    assert found["obstacles"] == []
    assert {name: probe["reason"] for name, probe in found["probes"].items()} == dict.fromkeys(
        PROBES
    )
    assert all(probe["usable"] for probe in found["probes"].values())
    assert found["host"]["kernel"] == os.uname().release
    assert found["thp"]["enabled"] == found["host"]["thp_enabled"]


@pytest.mark.host_only
def test_the_text_leads_with_the_probes_and_fits_the_screen():
    lines = mitrace("doctor").stdout.splitlines()
    assert lines[0].split()[:2] == ["faults", "Works."]
    assert any(os.uname().release in line for line in lines)
    assert len(lines) < 40
    assert max(map(len, lines)) <= 80


@pytest.mark.host_only
def test_without_privilege_it_still_describes_the_host():
    found = doctor(*NO_CAPABILITIES)
    assert [obstacle["id"] for obstacle in found["obstacles"]] == ["privilege"]
    assert found["host"]["kernel"] == os.uname().release
    for probe in found["probes"].values():
        assert not probe["usable"]
        assert "sudo" in probe["reason"]


@pytest.mark.host_only
def test_it_names_every_obstacle_and_not_only_the_first():
    text = mitrace("doctor", prefix=WITHOUT_BTF + NO_CAPABILITIES).stdout
    assert "None can run." in text
    assert "no BTF" in text
    assert "lacks CAP_BPF" in text
