"""Which kernel bugs a host is taken to have, from what its /proc says."""

import struct
from pathlib import Path

import pytest
from mitrace.errors import CannotTraceError
from mitrace.host import hazards, obstacles
from mitrace.host.kernel import Kernel
from mitrace.probes import PROBES
from mitrace.registry import about
from mitrace.trace import precautions

SMP, RT = "#1 SMP PREEMPT_DYNAMIC", "#1 SMP PREEMPT_RT"
COPY, OKAY = 0xFFFFFFFF81300000, 0xFFFFFFFF81080000
FUNCTIONS = f"{COPY:x} T copy_from_user_nofault\n{OKAY:x} T nmi_uaccess_okay\n"
NOT_HARDENED = f"{FUNCTIONS}ffffffff81400000 T find_vmap_area\n"
HARDENED = f"{NOT_HARDENED}ffffffff81500000 T __check_object_size\n"
BEFORE_THE_BUG = HARDENED.replace("T find_vmap_area", "t find_vmap_area")
RHEL = "5.14.0-427.13.1.el9_4.x86_64"
RING = ["rt-ring-lock", "rt-ring-wakeup"]


def core_in_which_the_copy_calls(callee):
    """An ELF core file of two segments, the second of which holds the function."""
    code = b"\xe8" * 3 + b"\xe8" + struct.pack("<i", callee - (COPY + 8))
    header = struct.pack("<32xQ16xH6x", 64, 2)
    segments = struct.pack("<8xQQ8xQ16x8xQQ8xQ16x", 0, 0, 64, 176, COPY - 16, 4096)
    return header + segments + bytes(16) + code


@pytest.fixture
def found(tmp_path, monkeypatch):
    def ids(release, build=SMP, *, signature=None, symbols=HARDENED, core=None, fields=()):
        proc = tmp_path / "proc"
        (proc / "sys/kernel").mkdir(parents=True, exist_ok=True)
        files = {
            "sys/kernel/osrelease": release,
            "sys/kernel/version": build,
            "version_signature": signature,
            "kallsyms": symbols,
        }
        for name, text in files.items():
            (proc / name).write_text(text or "")
        (proc / "kcore").write_bytes(core or b"")
        monkeypatch.setattr(Kernel, "has_field", lambda _, *field: ".".join(field) in fields)
        present = hazards.affecting(Kernel(tmp_path))
        monkeypatch.setattr(hazards, "of_this_kernel", lambda: present)
        return [hazard.id for hazard in present]

    return ids


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("5.19.0", ["user-copy"]),
        ("6.0.19", ["user-copy"]),
        ("6.1.35", ["user-copy"]),
        ("6.1.36", []),
        ("6.2.16", ["user-copy"]),
        ("6.3.9", ["user-copy"]),
        ("6.3.10", []),
        ("6.4.0", []),
        ("6.18.44", []),
        ("7.2-amd64", []),
    ],
)
def test_the_lockup_by_version(found, release, expected):
    assert found(release) == expected


@pytest.mark.parametrize(
    ("release", "debian", "expected"),
    [
        ("5.10.0-3-amd64", "5.10.13-1", ["tracepoint-removal"]),
        ("5.10.0-32-amd64", "5.10.223-1", []),
        ("6.1.0-9-amd64", "6.1.27-1", ["user-copy"]),
        ("6.1.0-10-amd64", "6.1.37-1", []),
        ("6.1.0-rpi7-rpi-v8", "1:6.1.63-1+rpt1", []),
        ("6.12.122+deb12-amd64", "6.12.122-1~deb12u1", []),
        ("6.1.20-own", "12.2.0-14", ["user-copy"]),  # not this kernel's version
    ],
)
def test_debian_gives_its_patch_level_with_the_build(found, release, debian, expected):
    assert found(release, f"{SMP} Debian {debian} (2024-08-10)") == expected


def test_ubuntu_gives_its_patch_level_in_a_file(found):
    release = "6.1.0-1036-oem"
    assert found(release) == ["user-copy"]
    assert found(release, signature="Ubuntu 6.1.0-1036.36-oem 6.1.77\n") == []


def test_a_kernel_without_hardened_copies_cannot_lock_up(found):
    assert found("6.2.16", symbols=NOT_HARDENED) == []


def test_a_backported_bug_shows_in_the_symbols(found):
    assert found(RHEL, symbols=BEFORE_THE_BUG) == []
    assert found(RHEL) == ["user-copy"]


def test_a_backported_fix_shows_in_the_code(found):
    assert found(RHEL, core=core_in_which_the_copy_calls(OKAY)) == []
    assert found(RHEL, core=core_in_which_the_copy_calls(OKAY + 16)) == ["user-copy"]
    assert found(RHEL, core=core_in_which_the_copy_calls(OKAY)[:100]) == ["user-copy"]


def test_what_cannot_be_told_counts_as_present(found):
    assert found(RHEL, symbols=None) == ["user-copy"]
    assert found(None) == ["tracepoint-removal", "user-copy"]


def test_types_vouch_for_a_kernel_that_hides_its_patch_level(found):
    def of(release, *fields):
        return found(release, symbols=BEFORE_THE_BUG, fields=fields)

    assert (of("5.10.14"), of("5.10.15")) == (["tracepoint-removal"], [])
    assert of("5.10.0-60.18.0.50.oe2203") == ["tracepoint-removal"]
    assert of("5.10.0-60.18.0.50.oe2203", "tp_transition_snapshot.ongoing") == []


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("5.15.196-rt", ["rt-map-allocation", *RING]),
        ("5.15.197-rt", ["rt-map-allocation", "rt-ring-lock"]),
        ("6.1.114-rt", RING),
        ("6.1.115-rt", ["rt-ring-wakeup"]),
        ("6.1.159-rt", []),
        ("6.8.1-rt", RING),
        ("6.12.57-rt", ["rt-ring-wakeup"]),
        ("6.12.58-rt", []),
    ],
)
def test_some_bugs_bite_only_real_time_kernels(found, release, expected):
    assert found(release, RT, symbols=BEFORE_THE_BUG) == expected
    assert found(release, SMP, symbols=BEFORE_THE_BUG) == []


def test_nothing_is_loaded_where_nothing_is_safe(found):
    found("5.10.14", symbols=BEFORE_THE_BUG)
    assert "5.10.15" in obstacles.unsafe_kernel().cure
    with pytest.raises(CannotTraceError, match="may crash"):
        precautions.constants_for("tasks")
    with pytest.raises(CannotTraceError, match="may crash"):
        precautions.check_bpftrace()


def test_the_manual_lists_every_bug_with_its_source_and_its_fixes():
    manual = (Path(__file__).parents[2] / "docs/install.md").read_text().splitlines()
    for hazard in hazards.HAZARDS:
        (row,) = [line for line in manual if line.startswith(f"| `{hazard.id}`")]
        assert hazard.source.split()[-1] in row
        for version in hazard.fixed_in:
            assert ".".join(map(str, version)).removesuffix(".0") in row


def test_a_bug_that_stops_a_probe_stops_those_that_need_it():
    stopped = [
        (probe, it.stops)
        for it in hazards.HAZARDS
        for probe in PROBES
        if {*about(probe).needs} & {*it.stops}
    ]
    assert stopped
    assert all(probe in stops for probe, stops in stopped)
