"""A real web server's workers, and more connections than any table holds."""

from pathlib import Path

import pytest
from mitrace.host.files import read_fields

from tests.support.cli import Trace
from tests.support.network import DATA, FAR, NEAR, PORT, Network
from tests.support.schema import validate
from tests.support.servers import server

pytestmark = [pytest.mark.host_only, pytest.mark.slow]

WORKERS = 3
NGINX = """
daemon off; user root; worker_processes {workers}; pid {folder}/pid; error_log stderr notice;
events {{}}
http {{ access_log off; server {{ listen {port} reuseport; root {folder}; }} }}
"""


def test_retransmits_go_to_nginxs_workers(tmp_path):
    (tmp_path / "page").write_bytes(b"x" * 60_000)
    (config := tmp_path / "nginx.conf").write_text(
        NGINX.format(workers=WORKERS, folder=tmp_path, port=PORT)
    )
    load = ("wrk", "-t1", "-c16", "-d2", "-H", "Connection: close", f"http://{NEAR}:{PORT}/page")
    with (
        Network() as net,
        server(
            *net.near.prefix, "nginx", "-e", "stderr", "-c", config, ready="start worker"
        ) as nginx,
    ):
        net.far.drop(1, of=50, match=f"tcp sport {PORT} {DATA}")
        with Trace("tcp", "-p", nginx.pid) as trace:
            net.far.run(*load)
            net.far.firewall()
            net.near.wait_until_quiet()
        retransmits = net.near.counter("TcpRetransSegs")
        workers = Path(f"/proc/{nginx.pid}/task/{nginx.pid}/children").read_text().split()

    charged = [
        it["tcp"]["retransmits"] for it in trace.report["processes"] if str(it["pid"]) in workers
    ]
    validate(trace.report)
    assert retransmits > 100
    assert len(charged) == WORKERS
    assert min(charged) > 0
    assert 0.95 * retransmits <= sum(charged) <= 1.02 * retransmits


def test_50000_connections_keep_totals_right_and_memory_bounded():
    def resident_mb():
        return int(read_fields(f"/proc/{trace.process.pid}/status")["VmHWM"].split()[0]) >> 10

    with Network() as net, net.far.sink(), net.near.client(FAR, 12_000, connections=50_000) as one:
        net.near.sysctl(tcp_tw_reuse=1, ip_local_port_range="1024 65000")
        # Only a segment with others behind it is lost, so that no connection waits for a timer.
        net.far.drop(1, of=40, match=f"tcp dport {PORT} tcp flags & (psh | fin) == 0 {DATA}")
        with Trace("tcp", "-p", one.pid) as trace:
            one.go()
            peak_mb = resident_mb()
        retransmits = net.near.counter("TcpRetransSegs")

    tcp = trace.report["total"]["tcp"]
    assert retransmits > 5000
    assert tcp["retransmits"] == pytest.approx(retransmits, rel=0.02)
    assert tcp["sent_bytes"] - tcp["retransmitted_bytes"] == 50_000 * 12_000
    assert len(tcp["connections"]) == 20
    listed = sum(it["retransmits"] for it in tcp["connections"])
    assert listed + tcp["other_connections"]["retransmits"] == tcp["retransmits"]
    assert trace.report["quality"]["lost"] == {}
    assert peak_mb < 150
