"""Two network namespaces joined by a veth pair, ways to lose packets between them, and traffic.

Neither namespace has a route to anywhere else, and both vanish with the `with` block:

    with Network() as net, net.far.sink() as sink, net.near.client(FAR, 2 * MB) as sender:
        net.far.drop(1, of=50)
        with Trace("tcp", "-p", sender.pid) as trace:
            sender.go()
"""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.cli import PATIENCE_S, Trace
from tests.support.waiting import wait_until
from tests.support.workload import Workload

MB = 1 << 20
PORT = 5001
DEVICE = "wire"
# From the ranges that are set aside for documentation.
NEAR, FAR, OTHER_FAR = "192.0.2.1", "192.0.2.2", "192.0.2.3"
NEAR_V6, FAR_V6 = "2001:db8::1", "2001:db8::2"
MACS = "02:00:00:00:00:01", "02:00:00:00:00:02"
DATA = "meta length > 200"  # in nftables' words: not a bare SYN, ACK or FIN
SENT_FIRST_TIME = f"{DATA} tcp sequence != @seen add @seen {{ tcp sequence }}"
MSS = 1448
SYN_RECV = "03"  # in /proc/net/tcp


class Side:
    """One namespace. `prefix` runs a command in it."""

    def __init__(self, pid):
        self.pid = pid
        self.prefix = ["nsenter", f"--net=/proc/{pid}/ns/net"]

    def run(self, *argv, input=None):
        argv = [*self.prefix, *map(str, argv)]
        done = subprocess.run(argv, input=input, capture_output=True, text=True, timeout=PATIENCE_S)
        assert done.returncode == 0, f"{argv}: {done.stderr}"
        return done.stdout

    def sysctl(self, **ipv4_settings):
        writes = (f"echo {to} >/proc/sys/net/ipv4/{name}" for name, to in ipv4_settings.items())
        self.run("sh", "-ec", ";".join(writes))

    def drop(self, count, of, match=f"tcp dport {PORT} {DATA}"):
        """Drops `count` in a row of every `of` matching packets as they arrive here.

        The run comes in the middle of the period. By default only data to the sink matches.
        """
        first = (of - count) // 2
        turns = ", ".join(str(turn) for turn in range(first, first + count))
        self.firewall(f"{match} numgen inc mod {of} {{ {turns} }} drop")

    def firewall(self, rule=""):
        """Replaces the nftables rule for arriving packets. Without one, nothing is lost."""
        seen = "set seen { typeof tcp sequence; flags dynamic; size 65535; }"
        chain = f"chain loss {{ type filter hook prerouting priority 0; {rule}\n}}"
        self.run("nft", "-f", "-", input=f"flush ruleset\ntable inet lab {{\n{seen}\n{chain}\n}}\n")

    def qdisc(self, description):
        self.run("tc", "qdisc", "replace", "dev", DEVICE, "root", *description.split())

    def qdisc_drops(self):
        return json.loads(self.run("tc", "-json", "-s", "qdisc", "show", "dev", DEVICE))[0]["drops"]

    def counter(self, name):
        """The kernel's own, named as `nstat` does: TcpRetransSegs."""
        files = (Path(f"/proc/{self.pid}/net/{file}").read_text() for file in ("snmp", "netstat"))
        lines = [line.split() for line in "".join(files).splitlines()]
        return next(
            int(value)
            for names, values in zip(lines[::2], lines[1::2])
            for field, value in zip(names[1:], values[1:])
            if names[0].rstrip(":") + field == name
        )

    def wait_until_quiet(self, but_port=0):
        """Until all that was sent from here, except to one port, has been acknowledged."""

        def is_quiet(line):
            _, _, remote, state, queues, *_ = line.split()
            delivered = state != SYN_RECV and queues.startswith("00000000:")
            return delivered or remote.endswith(f":{but_port:04X}")

        files = [Path(f"/proc/{self.pid}/net/{name}") for name in ("tcp", "tcp6")]
        for file in files:
            wait_until(lambda file=file: all(map(is_quiet, file.read_text().splitlines()[1:])))

    def sink(self, port=PORT):
        return self.server("sink", port=port)

    def server(self, style, *arguments, port=PORT):
        """See tests/workloads/traffic.c for the styles."""
        return Workload("traffic", style, port, *arguments, prefix=self.prefix)

    def client(self, address, size, style="send", connections=1, port=PORT):
        """Waits for `go()`, which returns its `elapsed_ns` and the kernel's `retransmits`."""
        return Workload("traffic", style, address, port, size, connections, prefix=self.prefix)


class Network:
    """`near` has NEAR and NEAR_V6; `far` has FAR, OTHER_FAR and FAR_V6.

    Without `offloads`, each packet is one segment. `delay_ms`, each way, needs a guest's netem.
    """

    def __init__(self, offloads=False, delay_ms=0):
        self._offloads, self._delay_ms = offloads, delay_ms

    def __enter__(self):
        with ExitStack() as undo:
            holder = (Path("unshare"), "--net", "sh", "-c", "echo ready; read line")
            self.near, self.far = (Side(undo.enter_context(Workload(*holder)).pid) for _ in "12")
            self._wire()
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def _wire(self):
        near, far = [NEAR, NEAR_V6], [FAR, OTHER_FAR, FAR_V6]
        veth = f"link add {DEVICE} type veth peer name {DEVICE} netns {self.far.pid}"
        self._configure(self.near, [veth], near, MACS[0], far, MACS[1])
        self._configure(self.far, [], far, MACS[1], near, MACS[0])
        # The kernel gives a link its qdisc a moment after both ends are up.
        for side in (self.near, self.far):
            wait_until(lambda side=side: "state UP" in side.run("ip", "link", "show", DEVICE))
            if self._delay_ms:
                side.qdisc(f"netem delay {self._delay_ms}ms limit 10000")

    def _configure(self, side, commands, addresses, mac, peers, peer_mac):
        segments = "" if self._offloads else "gso_max_segs 1"
        commands += ["link set lo up", f"link set {DEVICE} address {mac} {segments} up"]
        for address in addresses:
            subnet = f"{address}/64 nodad" if ":" in address else f"{address}/24"
            commands.append(f"address add {subnet} dev {DEVICE}")
        commands += [f"neighbour add {peer} lladdr {peer_mac} dev {DEVICE}" for peer in peers]
        side.run("ip", "-batch", "-", input="\n".join(commands) + "\n")
        # Otherwise one connection's losses would shape the next one's start.
        side.sysctl(tcp_no_metrics_save=1)


@contextmanager
def lossy_sender(sack=True):
    """Yields a sender that spends most of its time in timeouts, on any kernel, and its network."""
    with Network() as net:
        net.near.sysctl(tcp_sack=int(sack))
        # Each connection sends one segment, so only a timer can notice that it was lost.
        net.far.drop(1, of=2)
        with net.far.sink(), net.near.client(FAR, 1000, "patient", connections=6) as sender:
            yield sender, net


@contextmanager
def burst_loss(near_sack=True, far_sack=True):
    """A 40 ms path that loses 15 packets in a row of every 200. It needs a guest.

    Retransmits are spared: a burst that met them one by one would double the timeout 15 times.
    """
    with Network(delay_ms=20) as net:
        net.near.sysctl(tcp_sack=int(near_sack))
        net.far.sysctl(tcp_sack=int(far_sack))
        net.far.drop(15, of=200, match=SENT_FIRST_TIME)
        with net.far.sink(), net.near.client(FAR, 400 * MSS, connections=2) as sender:
            yield sender, net


def trace_sender(sender, net, *options, command="tcp", format="json"):
    """Traces a client's whole run: the trace, and the truth from the client and the kernel."""
    with Trace(command, "-p", sender.pid, *options, format=format) as trace:
        before = net.near.counter("TcpRetransSegs")
        truth = sender.go()
        net.near.wait_until_quiet()
    return trace, truth | {"TcpRetransSegs": net.near.counter("TcpRetransSegs") - before}
