"""Every recorded scene gets the verdicts that were staged, and prints what its golden files hold."""

import json

import pytest

from tests.replays import golden, replay
from tests.replays.expected import COMPARISONS, INCIDENTS, LOOK_ALIKES
from tests.support.cli import verdicts
from tests.support.schema import validate

OUTPUTS = golden.outputs()


def reports(scene):
    return [json.loads(replay.report(run, "json")) for run in replay.runs_of(scene)]


def test_every_scene_is_expected_to_be_something():
    assert replay.recorded() == sorted([*INCIDENTS, *LOOK_ALIKES])


@pytest.mark.parametrize("scene", INCIDENTS)
def test_an_incident_raises_its_verdicts(scene):
    for report in reports(scene):
        assert verdicts(report, "warning") == INCIDENTS[scene]


@pytest.mark.parametrize("scene", LOOK_ALIKES)
def test_a_look_alike_raises_no_alarm(scene):
    for report in reports(scene):
        assert verdicts(report, "warning") == []


@pytest.mark.parametrize(("before", "after"), COMPARISONS)
def test_a_comparison_finds_the_change(before, after):
    found = json.loads(replay.compare(before, after, "json"))
    assert found["result"] == COMPARISONS[before, after]


@pytest.mark.parametrize("scene", replay.recorded())
def test_its_report_fits_the_schema(scene):
    validate(reports(scene)[0])


def test_no_golden_file_is_left_over():
    assert sorted(path.name for path in golden.GOLDEN.iterdir()) == sorted(OUTPUTS)


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_output_is_the_golden_one(name):
    kept = (golden.GOLDEN / name).read_text(encoding="utf-8")
    assert golden.as_kept(name, OUTPUTS[name]()) == kept, golden.__doc__
