"""`mitrace export` on real processes, scraped by a real Prometheus."""

import gzip
import json
import os
import re
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode

import pytest
from mitrace.metrics.server import MAX_CONNECTIONS
from mitrace.model.account import PARTS

from tests.support.cli import mitrace
from tests.support.metrics import DIRECT, Export, fetch, fill, gone_down, samples
from tests.support.sleepy_server import ask, sleepy_server
from tests.support.waiting import wait_until
from tests.support.workload import ROOT, Workload, workload_path

pytestmark = pytest.mark.host_only
QUICK = ("-i", "0.2", "--budget", "off")


@contextmanager
def server(folder, program, *flags, ready="Listening on"):
    """Runs one of Prometheus's programs on a free port of loopback, and yields its URL."""
    log = folder / "log"
    with log.open("w") as output:
        command = [program, *flags, "--web.listen-address=127.0.0.1:0"]
        process = subprocess.Popen(command, cwd=folder, stderr=output)

    def address():
        assert process.poll() is None, log.read_text()
        logged = log.read_text()
        return ready in logged and re.search(r'"Listening on" address=(\S+)', logged)

    try:
        yield f"http://{wait_until(address)[1]}"
    finally:
        process.kill()
        process.wait()


@contextmanager
def prometheus(folder, exporters):
    """Yields a function that runs a query, and gives {instance's port or label `by`: value}."""
    targets = [f"127.0.0.1:{exporter.port}" for exporter in exporters]
    job = {"job_name": "mitrace", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def query(expression, by=None):
        answer = json.loads(fetch(f"{url}/api/v1/query?{urlencode({'query': expression})}"))
        return {
            _key(found["metric"], by): float(found["value"][1])
            for found in answer["data"]["result"]
        }

    with server(folder, "prometheus", *flags, ready="Server is ready") as url:
        yield query


def _key(labels, by):
    return labels.get(by) if by else int(labels["instance"].rpartition(":")[2])


def dashboard_queries():
    """Each with the label of its legend, and with the variables as Grafana fills them in."""
    dashboard = json.loads((ROOT / "deploy/dashboard.json").read_text())
    variables = {"$instance": ".*", "$target": ".*", "$__rate_interval": "1m"}
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            expression = re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"])
            yield panel["title"], expression, re.findall(r"{{(\w+)}}", target["legendFormat"])


def test_the_account_the_dashboard_and_the_profiles_all_show_a_held_lock(tmp_path):
    def profile(name):
        url = f"http://127.0.0.1:{export.port}/debug/pprof/{name}"
        command = ["go", "tool", "pprof", "-top", "-unit=ms", "-seconds=100", url]
        environment = os.environ | {"PPROF_TMPDIR": str(tmp_path)}
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    with ExitStack() as stack:
        waiting = stack.enter_context(Workload("waits", "flock", 10, 200))
        computing = stack.enter_context(Workload("busy", 500))
        serving = stack.enter_context(sleepy_server())
        pids = f"{waiting.pid},{computing.pid},{serving.pid}"
        export = stack.enter_context(Export("-p", pids, "--pprof", *QUICK))
        query = stack.enter_context(prometheus(tmp_path, [export]))
        wait_until(lambda: query("mitrace_build_info"))
        ask(serving, 4)
        computing.go()
        waited_s = waiting.go()["waited_ns"] / 1e9
        updated = export.after_an_interval()["last_update_timestamp_seconds"]
        wait_until(lambda: query(f"mitrace_last_update_timestamp_seconds >= {updated}"))

        whole = query("mitrace_thread_seconds_total", by="part")
        working = query("mitrace_working_seconds_total", by="part")
        assert whole.keys() == set(PARTS)
        assert whole["lock"] == working["lock"] == pytest.approx(waited_s, rel=0.1)
        assert sum(working.values()) < sum(whole.values()) - waited_s  # the holder's sleep is rest

        wait_until(lambda: query('mitrace_verdict_level{verdict="waits.lock"} >= 2'))
        shown = {}
        for title, expression, legend in dashboard_queries():
            for label in legend or ["none"]:
                shown[title] = query(expression, by=label)
                assert shown[title], title
                assert (None in shown[title]) == (not legend), title
        shares = shown["Where the working time goes"]
        assert sum(shares.values()) == pytest.approx(1)
        del shares["runqueue"]  # That depends on what else the machine runs.
        assert max(shares, key=shares.get) == "lock"
        assert "waits.lock" in shown["Verdicts"]

        running, asleep, refused = map(profile, ("profile", "waits", "heap"))
    assert "Type: cpu" in running.stdout
    ms = float(re.search(r"^ *([\d.]+)ms.* main$", running.stdout, re.MULTILINE)[1])
    assert ms == pytest.approx(500, rel=0.3)
    ms = float(re.search(r"([\d.]+)ms +[\d.]+% +wait_once$", asleep.stdout, re.MULTILINE)[1])
    assert ms == pytest.approx(1000 * waited_s, rel=0.15)
    assert "/debug/pprof/waits" in refused.stderr


def test_a_profile_does_not_wait_for_the_end_of_a_long_interval():
    with Workload("waits", "flock", 6, 200) as work, Export("-p", work.pid, "--pprof") as export:
        work.go()
        with DIRECT.open(f"http://127.0.0.1:{export.port}/debug/pprof/waits") as answer:
            assert b"wait_once" in gzip.decompress(answer.read())


@pytest.mark.slow
def test_prometheus_singles_out_the_sick_target_and_agrees_with_its_capture(tmp_path):
    capture = tmp_path / "sick.mitrace"
    with ExitStack() as stack:
        stalling = stack.enter_context(Workload("userfault", 2, 10, 200))
        computing = stack.enter_context(Workload("busy", 500))
        sick = stack.enter_context(Export("-p", stalling.pid, "-o", capture, *QUICK))
        healthy = stack.enter_context(Export("-p", computing.pid, *QUICK))
        query = stack.enter_context(prometheus(tmp_path, [sick, healthy]))
        computing.go()
        truth = stalling.go()
        updated = max(
            it.after_an_interval()["last_update_timestamp_seconds"] for it in (sick, healthy)
        )
        wait_until(lambda: len(query(f"mitrace_last_update_timestamp_seconds >= {updated}")) == 2)

        # Not any verdict: on a busy machine, either may be told that it waits for a CPU.
        worst = 'max by (instance) (mitrace_verdict_level{verdict="faults.slow"}) >= 2'
        assert list(wait_until(lambda: query(worst))) == [sick.port]
        lost = query('sum by (instance) (mitrace_lost_seconds_total{probe="faults"})')
        assert lost[sick.port] > 10 * lost[healthy.port]
        scraped = {
            "count": query("mitrace_fault_duration_seconds_count")[sick.port],
            "total_ns": query("1e9 * mitrace_fault_duration_seconds_sum")[sick.port],
            "sleep_ns": query('1e9 * mitrace_lost_seconds_total{cause="sleep"}')[sick.port],
        }
        text = sick.text()

    faults = json.loads(mitrace("report", capture, "--json").stdout)["total"]["faults"]
    saved = {name: faults[name] for name in ("count", "total_ns")}
    assert scraped == pytest.approx(saved | {"sleep_ns": faults["causes_ns"]["sleep"]}, rel=1e-6)
    assert scraped["total_ns"] == pytest.approx(truth["stalled_ns"], rel=0.1)
    assert re.search("(WARNING|CRITICAL) faults.slow: .*userfault", sick.stderr)
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_a_scrape_does_not_wait_out_the_default_interval():
    with Workload("fault_kinds", "anon", 4, 1) as victim, Export("-p", victim.pid) as export:
        faults = victim.go()["faults"]
        time.sleep(1.1)
        asked_at, scrape = time.time(), export.scrape()
    assert scrape["last_update_timestamp_seconds"] > asked_at - 1
    assert scrape["fault_duration_seconds_count"] > faults / 2


def test_stalled_scrapers_stop_neither_the_trace_nor_other_scrapers():
    with (
        Workload("fault_kinds", "anon", 4) as workload,
        Export("-p", workload.pid, *QUICK) as export,
    ):
        before = export.scrape()
        with ExitStack() as stack:
            stalled = [stack.enter_context(export.stall()) for _ in range(3 * MAX_CONNECTIONS)]
            truth = workload.go()
            after = export.after_an_interval()
            assert after["fault_duration_seconds_count"] == pytest.approx(truth["faults"], abs=20)
            assert not gone_down(before, after)
            threads = Path(f"/proc/{export.process.pid}/task")
            wait_until(lambda: len(list(threads.iterdir())) < len(stalled) // 2 + 8)
            export.stop()


def test_a_taken_port_is_refused_and_so_are_stacks_without_the_flag():
    with Workload("busy", 1) as workload, Export("-p", workload.pid) as export:
        second = mitrace("export", "-p", workload.pid, "--listen", export.port, expect=2)
        with pytest.raises(HTTPError, match="404"):
            fetch(f"http://127.0.0.1:{export.port}/debug/pprof/profile")
    assert "Address already in use" in second.stderr
    assert "Tracing" not in second.stderr


def test_a_full_disk_leaves_the_last_textfile_whole_and_the_trace_running(tmp_path):
    script = 'mount -t tmpfs -o size=256k none "$0" && exec "$@"'
    small_disk = ["unshare", "--mount", "sh", "-c", script, tmp_path]
    with ExitStack() as stack:
        workload = stack.enter_context(Workload("fault_kinds", "anon", 4))
        options = ("-p", workload.pid, "--textfile", tmp_path / "a.prom", *QUICK)
        export = stack.enter_context(Export(*options, prefix=small_disk))
        disk = Path(f"/proc/{export.process.pid}/root{tmp_path}")
        textfile = disk / "a.prom"
        wait_until(textfile.exists)

        # Each write that is under way gives back the room of the file that it replaces.
        while fill(disk / "filler"):
            export.after_an_interval()
        assert any("No space left" in line for line in export.process.stderr)
        truth = workload.go()
        count = export.after_an_interval()["fault_duration_seconds_count"]
        assert count == pytest.approx(truth["faults"], abs=20)
        assert "last_update_timestamp_seconds" in samples(textfile.read_text())

        os.unlink(disk / "filler")
        wait_until(lambda: samples(textfile.read_text())["fault_duration_seconds_count"] == count)


def test_node_exporter_serves_the_final_totals_of_two_commands(tmp_path):
    paths = [tmp_path / "busy.prom", tmp_path / "fault_kinds.prom"]
    for path, arguments in zip(paths, ([1], ["anon", 4])):
        command = [workload_path(path.stem), *arguments]
        done = mitrace("export", "--textfile", path, *QUICK, "--", *command, input="")
        assert "Serving" not in done.stderr
    assert sorted(tmp_path.iterdir()) == paths

    flags = ["--collector.disable-defaults", "--collector.textfile"]
    flags.append(f"--collector.textfile.directory={tmp_path}")
    with server(tmp_path, "prometheus-node-exporter", *flags) as url:
        text = fetch(f"{url}/metrics")
    counts = dict(re.findall(r'fault_duration_seconds_count{target="(\w+)"} (\d+)', text))
    assert 0 < int(counts["busy"]) < 1024 <= int(counts["fault_kinds"]) < 1300
    assert "node_textfile_scrape_error 0" in text
