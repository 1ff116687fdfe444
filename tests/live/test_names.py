"""Frames are named from the file that was mapped, whatever became of it or of its process."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path
from subprocess import DEVNULL

import pytest

from tests.support.cli import Trace, folded, mitrace
from tests.support.stacks import (
    CUT_SHORT,
    RUN_MS,
    faulting_stacks,
    heaviest,
    trace_in_turn,
    weight_with,
)
from tests.support.workload import ROOT, Workload, workload_path

LANGUAGES = ROOT / "tests" / "workloads" / "languages"
ALONE = ("alone", RUN_MS)


def run(*argv, **options):
    return subprocess.run(list(map(str, argv)), check=True, capture_output=True, **options).stdout


def install(path, program="callers", leaf=b"touch_pages"):
    """A copy of a workload. With another `leaf` of that length, it differs in one name alone."""
    path.write_bytes(workload_path(program).read_bytes().replace(b"touch_pages", leaf))
    path.chmod(0o755)
    return path


def install_decoy(path):
    return install(path, leaf=b"wrong_file_")


def assert_named(stacks, leaf="touch_pages"):
    stack = heaviest(stacks)
    assert (stack[-4], stack[-3], stack[-1]) == ("main", "one_round", leaf)
    assert stack[-2] in ("heavy_caller", "light_caller")


def contained(path, program, *arguments):
    """Runs as PID 1 with a /tmp of its own, from a `path` where the host has a decoy."""
    script = """exec 3<"$1"; shift; mount -t tmpfs none /tmp; d=$(dirname "$1"); mkdir -p "$d"
        mount -t tmpfs none "$d"; cat <&3 >"$1"; chmod +x "$1"; exec "$@" 3<&-"""
    unshare = ["unshare", "--mount", "--pid", "--fork", "sh", "-ec", script, "sh"]
    return Workload(install_decoy(path), *arguments, prefix=[*unshare, workload_path(program)])


def with_hidden_files(folder, running):
    """Workloads whose binaries cannot be found by their paths."""
    replaced = running.enter_context(Workload(install(folder / "replaced"), *ALONE))
    install_decoy(folder / "upgrade").rename(folder / "replaced")
    deleted = running.enter_context(Workload(install(folder / "deleted"), *ALONE))
    (folder / "deleted").unlink()
    container = running.enter_context(contained(folder / "contained", "callers", *ALONE))
    return [replaced, deleted, container]


@pytest.fixture(scope="module")
def stacks_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    first = install(folder / "first")
    os.link(first, folder / "second")
    after_exec = install(folder / "after_exec", leaf=b"second_life")
    others = [
        Workload(first, *ALONE),
        Workload(folder / "second", *ALONE),
        Workload(install(folder / "not_utf8", leaf=b"touch\xffpages"), *ALONE),
        Workload(install(folder / "jit_unnamed", "odd_stacks"), "jit", RUN_MS),
        contained(folder / "jit_contained", "odd_stacks", "jit", RUN_MS, 1),
    ]
    with ExitStack() as running:
        workloads = [*with_hidden_files(folder, running), *map(running.enter_context, others)]
        execs = Workload(install(folder / "execs"), *ALONE, after_exec, *ALONE)
        pids = ",".join(str(each.pid) for each in [*workloads, running.enter_context(execs)])
        # One interval, so that every process is gone, with its container, when it is named.
        with Trace("faults", "-p", pids, "-i", 600, format="folded") as trace:
            for workload in workloads:
                workload.go()
                workload.finish()
            execs.finish()
    return lambda name=None: faulting_stacks(trace.stdout, name)


@pytest.mark.parametrize("situation", ["replaced", "deleted", "contained"])
def test_names_come_from_the_mapped_file(stacks_of, situation):
    assert_named(stacks_of(situation))


def test_two_instances_of_one_position_independent_binary(stacks_of):
    assert_named(stacks_of("first"))
    assert_named(stacks_of("second"))


def test_each_side_of_an_exec_has_its_own_names(stacks_of):
    for program, leaf in ("execs", "touch_pages"), ("after_exec", "second_life"):
        ends = {stack[-4:] for stack in stacks_of(program)}
        assert ("main", "one_round", "heavy_caller", leaf) in ends


def test_a_name_that_is_not_utf8_stays_one_frame(stacks_of):
    assert_named(stacks_of("not_utf8"), leaf="touch\N{REPLACEMENT CHARACTER}pages")


@pytest.mark.parametrize(
    ("process", "name"), [("jit_contained", "compiled at run time"), ("jit_unnamed", "[jit]")]
)
def test_generated_code(stacks_of, process, name):
    stack = heaviest(stacks_of(process))
    assert stack[-2:] == (name, "touch_pages")
    assert "main" in stack


@pytest.mark.host_only  # Debian's kernels refuse perf events without CAP_SYS_ADMIN
def test_mapped_files_are_found_without_cap_sys_admin(tmp_path):
    unprivileged = ["setpriv", "--bounding-set", "-sys_admin,-checkpoint_restore"]
    with ExitStack() as running:
        text = trace_in_turn(with_hidden_files(tmp_path, running), prefix=unprivileged)
    for situation in "replaced", "deleted", "contained":
        assert_named(faulting_stacks(text, situation))


def stacks_of_command(*command):
    result = mitrace("faults", "--format", "folded", "--", *command, stdin=DEVNULL)
    return faulting_stacks(result.stdout)


def built(path, *flags):
    source = ROOT / "tests/workloads/callers.c"
    run("cc", "-O2", "-g", "-fomit-frame-pointer", "-fno-inline", *flags, "-o", path, source)
    return path


def assert_whole(stacks):
    first, *_, main, one_round, _, touch_pages, touch = heaviest(stacks)
    expected = ("_start", "main", "one_round", "touch_pages", "touch")
    assert (first, main, one_round, touch_pages, touch) == expected


def move_debug_information(path, debug_file, strip):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", path, debug_file)
    run("objcopy", strip, f"--add-gnu-debuglink={debug_file}", path)


@pytest.mark.host_only  # binutils and compilers
class TestToolchains:
    @pytest.fixture
    def stripped(self, tmp_path):
        """With its symbols in stripped.debug, to which nothing points yet."""
        path = install(tmp_path / "stripped")
        run("objcopy", "--only-keep-debug", path, f"{path}.debug")
        run("strip", path)
        return path

    @staticmethod
    def stacks_of(path):
        with Workload(path, *ALONE) as workload:
            return faulting_stacks(trace_in_turn([workload]))

    def test_a_nameless_function_is_one_frame_with_its_file_and_offset(self, stripped):
        symbols = run("nm", workload_path("callers"), text=True)
        start = int(re.search(r"(\w+) t touch_pages", symbols)[1], 16)
        stack = heaviest(self.stacks_of(stripped))
        assert stack[-1] == f"stripped+{start:#x}"
        assert CUT_SHORT not in stack

    def test_separate_debug_file(self, stripped):
        run("objcopy", f"--add-gnu-debuglink={stripped}.debug", stripped)
        assert_named(self.stacks_of(stripped))

    def test_the_debug_file_of_another_build_is_refused(self, stripped):
        run("objcopy", f"--add-gnu-debuglink={stripped}.debug", stripped)
        shutil.copy(workload_path("odd_stacks"), f"{stripped}.debug")
        assert all(
            frame.startswith("stripped+") for frame in heaviest(self.stacks_of(stripped))[-4:]
        )

    @pytest.mark.parametrize(
        ("flags", "strip"),
        [
            pytest.param("-gz=none", None, marks=pytest.mark.slow),
            ("-gz=zlib -static -ffunction-sections -Wl,--gc-sections", None),
            ("-gz=none", "--strip-debug"),
            pytest.param("-gz=zlib", "--strip-all", marks=pytest.mark.slow),
        ],
    )
    def test_an_unwind_table_that_is_only_for_debuggers(self, tmp_path, flags, strip):
        path = built(tmp_path / "it", "-fno-asynchronous-unwind-tables", *flags.split())
        if strip:
            move_debug_information(path, tmp_path / "it.debug", strip)
        assert_whole(self.stacks_of(path))

    @pytest.mark.parametrize(
        "way", ["debug link", pytest.param("build ID", marks=pytest.mark.slow), "absolute symlink"]
    )
    def test_a_debug_file_in_a_chroot(self, tmp_path, way):
        (tmp_path / "opt").mkdir()
        path = built(tmp_path / "opt/it", "-static", "-Wl,--build-id=0xabcdef0123456789")
        by_id = tmp_path / "usr/lib/debug/.build-id/ab/cdef0123456789.debug"
        places = {"debug link": tmp_path / "usr/lib/debug/opt/it.debug", "build ID": by_id}
        move_debug_information(path, places.get(way, tmp_path / "symbols/it.debug"), "--strip-all")
        if way == "absolute symlink":
            by_id.parent.mkdir(parents=True)
            by_id.symlink_to("/symbols/it.debug")
        with Workload(Path("/opt/it"), *ALONE, prefix=["/usr/sbin/chroot", tmp_path]) as workload:
            assert_whole(faulting_stacks(trace_in_turn([workload])))

    def test_minidebuginfo(self, stripped):
        run("xz", f"{stripped}.debug")
        run("objcopy", "--add-section", f".gnu_debugdata={stripped}.debug.xz", stripped)
        assert_named(self.stacks_of(stripped))

    def test_a_read_that_hangs_costs_names_but_not_the_report(self, stripped):
        """A lease blocks whoever opens the file, as a stuck target does whoever reads its maps.

        The mappings are then read again without that file system. A sample that is still held by
        then gains a file and an offset, and one that was given up a moment sooner does not.
        """
        run("objcopy", f"--add-gnu-debuglink={stripped}.debug", stripped)
        with open(f"{stripped}.debug") as leased:
            fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGURG)  # ignored, unlike SIGIO
            fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            stacks = self.stacks_of(stripped)
        for root, frame in stacks:
            assert root == CUT_SHORT
            assert re.fullmatch(r"\[unknown\]|stripped\+0x[0-9a-f]+", frame)

    @pytest.mark.parametrize("linking", ["-pie", "-static"])
    def test_cxx(self, tmp_path, linking):
        run("g++", "-O2", linking, "-o", tmp_path / "pages", LANGUAGES / "pages.cc")
        stack = heaviest(stacks_of_command(tmp_path / "pages"))
        assert stack[0] == "_start"
        assert stack[-2:] == ("main", "store::Table<long>::fill(unsigned long)")

    def test_rust(self, tmp_path):
        run("rustc", "-O", "--edition=2021", "-o", tmp_path / "pages", LANGUAGES / "pages.rs")
        stack = heaviest(stacks_of_command(tmp_path / "pages"))
        assert re.fullmatch(r"<?pages::store::Table>?::fill", stack[-1])
        assert CUT_SHORT not in stack

    @pytest.mark.parametrize(("mode", "linker"), [("exe", "internal"), ("pie", "external")])
    def test_stripped_go(self, tmp_path, mode, linker):
        flags = [f"-buildmode={mode}", f"-ldflags=-s -w -linkmode={linker}"]
        # Debian's is old enough to let an external linker merge its table into another section.
        go = "go" if linker == "internal" else "/usr/lib/go/bin/go"
        run(
            "env",
            "-u",
            "GOROOT",
            go,
            "build",
            *flags,
            "-o",
            tmp_path / "pages",
            LANGUAGES / "pages.go",
        )
        stack = heaviest(stacks_of_command(tmp_path / "pages"))
        assert stack[0] == "runtime.goexit"
        assert stack[-3:] == ("main.worker", "main.(*Table).fill", "runtime.memmove")


@pytest.mark.host_only  # hundreds of execs
def test_processes_too_brief_to_read_are_named_from_another_run(tmp_path):
    """mitrace is stopped while they live, so it cannot have read any of them."""
    program = install(tmp_path / "brief")
    script = f"""'{program}' alone {RUN_MS}; echo {{}}; read _
        for _ in $(seq 50); do '{tmp_path}/unseen' alone 5 </dev/null >/dev/null; done; echo {{}}"""
    os.link(program, tmp_path / "unseen")
    shell = Workload(Path("/bin/sh"), "-c", script)
    with shell, Trace("faults", "-p", shell.pid, format="folded") as trace:
        shell.go()
        shell.go()
        trace.process.send_signal(signal.SIGSTOP)
        shell.go()
        trace.process.send_signal(signal.SIGCONT)
    stacks = faulting_stacks(trace.stdout, "unseen")
    assert weight_with(stacks, "main") > 0
    assert weight_with(stacks, "touch_pages") > weight_with(stacks, "[unknown]")


@pytest.mark.host_only  # hundreds of execs
def test_faults_while_the_kernel_loads_a_program():
    script = "for _ in $(seq 300); do /bin/true; done"
    stacks = folded(mitrace("faults", "--format", "folded", "--", "sh", "-c", script).stdout)
    assert (CUT_SHORT, "[exec]") in {stack[1:-1] for stack in stacks}
