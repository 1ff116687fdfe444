"""A known split between two functions, and the names and lines of the language's own trace."""

import subprocess
from pathlib import Path

import pytest

from scripts.support.runtimes import root_of
from tests.runtimes.launch import builds, in_language, start, trace_for
from tests.runtimes.split import PROBES, check_split, is_own

pytestmark = pytest.mark.host_only
slow = pytest.mark.slow
IN_A_CONTAINER = ["unshare", "--pid", "--fork", "--mount-proc", "--net", "--uts"]


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("build", builds("php", "python", "java", "node", "ruby"))
@pytest.mark.quick("php-faults", "python-cpu", "python-waits", "java-cpu", "node-cpu", "ruby-cpu")
def test_the_split_is_found_with_the_languages_own_names_and_lines(build, probe, tmp_path):
    check_split(build, probe, tmp_path)


@pytest.mark.parametrize("build", builds("php", "python", "ruby"))
def test_an_interpreters_frames_are_there_from_the_first_sample(build, tmp_path):
    with start(build, "split", "cpu") as workload:
        workload.go()
        stacks, _ = trace_for(0.1, "cpu", workload.pid, tmp_path)
    assert [stack for stack in stacks if is_own(stack) and not in_language(stack)] == []


@slow
@pytest.mark.parametrize("runtime", ["php", "python", "java", "node", "ruby"])
def test_in_namespaces_of_its_own(runtime, tmp_path):
    check_split(runtime, "waits", tmp_path, prefix=IN_A_CONTAINER)


@slow
@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("options", ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"])
def test_java_interpreted_and_with_either_compiler(options, probe, tmp_path):
    check_split("java", probe, tmp_path, options=[options])


@pytest.mark.parametrize("build", builds("java"))
@pytest.mark.slow
def test_an_inlined_java_method_is_a_frame_of_its_own(build, tmp_path):
    options = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=inline,shop.Split::work"]
    options += ["-XX:CompileThresholdScaling=0.001", "-Xbatch"]
    stacks = check_split(build, "waits", tmp_path, options=options)
    frames = {frame for stack in stacks for frame in in_language(stack)}
    assert "shop.Split.work" in {frame.name for frame in frames if frame.inlined}


@slow
@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("options", ["--jitless", "--always-sparkplug --no-opt --no-maglev"])
def test_node_interpreted_and_at_its_baseline(options, probe, tmp_path):
    check_split("node", probe, tmp_path, options=options.split())


@slow
@pytest.mark.parametrize("probe", ["faults", "waits"])
@pytest.mark.parametrize("build", ["node-24", "node-26"])
def test_node_with_its_quick_optimiser_alone(build, probe, tmp_path):
    eager = ["--no-turbofan", "--invocation-count-for-maglev=8"]
    stacks = check_split(build, probe, tmp_path, options=eager)
    # What is inlined depends on the order in which functions grew hot, except in this case.
    if (build, probe) == ("node-24", "faults"):
        assert any(frame.inlined for stack in stacks for frame in in_language(stack))


@pytest.mark.parametrize(
    "build", ["python", *(pytest.param(f"python-3.{it}", marks=slow) for it in (9, 14))]
)
@pytest.mark.slow
def test_python_as_a_shared_library(build, tmp_path):
    """Debian and conda-forge link theirs into the program, and ship the library beside it."""
    home = root_of(build) if "-" in build else Path("/usr")
    library = max(
        home.glob("lib/libpython3.*.so.1.0" if "-" in build else "lib/*/libpython3.*.so.1.0")
    )
    main = (
        "int Py_BytesMain(int, char **); int main(int n, char **v) { return Py_BytesMain(n, v); }"
    )
    link = ["cc", "-o", tmp_path / "shared", library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run([link[0], "-xc", "-", "-xnone", *link[1:]], input=main, text=True, check=True)
    prefix = ["env", f"PYTHONHOME={home}"]
    check_split(build, "faults", tmp_path, executable=tmp_path / "shared", prefix=prefix)


@slow
def test_functions_that_phps_jit_has_compiled(tmp_path):
    options = ["-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=32M"]
    with start("php", "split", "cpu", options=options) as workload:
        workload.go()
        stacks, _ = trace_for(1, "cpu", workload.pid, tmp_path)
    names = [frame.name for frame in max(stacks, key=stacks.get)]
    assert names[-4:] == ["Report::heavy", "work", "[jit]", "[running]"]
