"""Whoever adds text to a capture must say what it holds: see model/holds.py."""

import re
from dataclasses import asdict
from importlib import import_module
from inspect import getattr_static
from typing import Literal, get_args, get_origin

import pytest
from mitrace.host.facts import host_facts
from mitrace.host.files import unix_socket_name
from mitrace.model import runtime_waits
from mitrace.model.holds import Text
from mitrace.model.views import CountBy, Fact, Table, TableBy, TallyView, TimesBy
from mitrace.privacy import fields
from mitrace.probes import PROBES
from mitrace.probes.requests.tally import Band
from mitrace.probes.syscalls.tally import Call
from mitrace.probes.waits import objects
from mitrace.probes.waits.tally import (
    HOLDER_HOLDS,
    HOLDER_SHAPE,
    OBJECT,
    SLEEPER_HOLDS,
    SLEEPER_SHAPE,
    Waited,
    Waits,
)
from mitrace.trace.backend import Options

from tests.support import made_up
from tests.support.captures import loaded
from tests.support.undeclared import undeclared
from tests.unit.test_redaction_by_field import each_recorded

# By an errno, by a kind of wait that the BPF programs name, or by one of mitrace's own activities.
KEYED_BY_THE_KERNEL = [
    getattr_static(*it)
    for it in (
        (Call, "errnos"),
        (Waits, "time_ns"),
        (Waits, "on"),
        (Waits, "disks"),
        (Band, "on"),
        (Waits, "of_goroutines"),
        (Waited, "holding"),
    )
]


def silent_fields(view):
    """Those of the view and of its rows that can hold text, and do not say what."""
    for name in dir(view):
        field = getattr_static(view, name)
        if isinstance(field, Fact) and field.kind not in (int, float, bool):
            yield from [name] * (field.holds is Text.UNDECLARED)
        if isinstance(field, (Table, TableBy)):
            yield from [name] * (field.keys is Text.UNDECLARED)
            yield from silent_fields(field.row_type)
        if isinstance(field, (CountBy, TimesBy, TableBy)) and field not in KEYED_BY_THE_KERNEL:
            # Such a key becomes part of a name, which is never redacted. Text needs a `Table`.
            yield from [name] * (get_origin(get_args(field.__orig_class__)[0]) is not Literal)


@pytest.mark.parametrize("name", [*PROBES, *fields.ENGINE])
def test_each_table_and_fact_says_what_it_holds(name):
    kept = fields.kept(name)
    assert [*silent_fields(kept.process), *silent_fields(kept.system)] == []


def test_one_that_does_not_is_found():
    class Row(TallyView):
        query = Fact(str)
        size = Fact(int)

    class Later(TallyView):
        by_user = CountBy[str]("user.{}")
        rows = Table(Row)

    assert list(silent_fields(Later)) == ["by_user", "rows", "query"]


@pytest.mark.parametrize("name", PROBES)
def test_a_probe_names_each_of_its_tallies(name):
    module, kept = import_module(f"mitrace.probes.{name}.tally"), fields.kept(name)
    views = [it for it in vars(module).values() if isinstance(it, type)]
    named = {it for it in views if issubclass(it, TallyView) and hasattr(it, "name")}
    assert named == {kept.process, kept.system} - {TallyView}


@pytest.mark.parametrize(
    ("shape", "holds"), [(SLEEPER_SHAPE, SLEEPER_HOLDS), (HOLDER_SHAPE, HOLDER_HOLDS)]
)
def test_each_text_of_a_sleeper_says_what_it_holds(shape, holds):
    assert {key for key, kind in shape.items() if kind is not int} == set(holds)


def test_mitraces_own_names_for_objects_are_known_as_such():
    names = [*runtime_waits.NAMES, unix_socket_name(b""), "openat"]
    names += [it.format(7) for it in objects.NUMBERED.values()]
    names += [f"a {it}" for it in objects.STOPPERS.values()]
    assert [it for it in names if not re.fullmatch(OBJECT.pattern, it)] == []


def test_each_host_fact_and_option_says_what_it_holds():
    capture = made_up.capture({}, host=host_facts())
    capture.header.options = asdict(Options(["cpu"], companions=["runqlat"]))
    assert undeclared(capture) == set()
    capture.header.host["later"] = "text"
    assert undeclared(capture) == {"text"}


@each_recorded
def test_a_recorded_capture_has_no_other_text(path):
    assert undeclared(loaded(path)) == set()
