"""What the waits probe lets go of when it is over its budget, with that in the test's hands."""

import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from mitrace import _native
from mitrace.host import target
from mitrace.model.capture import Interval
from mitrace.probes.waits.tally import Waits
from mitrace.probes.waits.tracer import WaitsTracer
from mitrace.trace.programs import loading
from mitrace.trace.readings import take_readings
from mitrace.trace.tasks import Tasks

from tests.support import made_up
from tests.support.workload import Workload

ECHO = """
import socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
listener.listen()
print("ready", flush=True)
client, _ = listener.accept()
while request := client.recv(1):
    client.send(request)
    print("{}", flush=True)
"""


@pytest.mark.host_only
def test_unix_sockets_are_let_go_of_only_until_the_target_has_read_one(tmp_path):
    path = str(tmp_path / "socket")
    with ExitStack() as undo:
        server = undo.enter_context(Workload(Path(sys.executable), "-c", ECHO, path))
        client = undo.enter_context(socket.socket(socket.AF_UNIX))
        client.connect(path)
        with loading("the probe"):
            kernel = _native.KernelTypes()
            tasks = Tasks(target.pids([server.pid], children=False), kernel)
            undo.callback(tasks.close)
            tasks.follow(["waits"])
            probe = WaitsTracer(tasks, kernel, made_up.header())
            undo.callback(probe.close)
            probe.attach()
        tasks.next_epoch()

        def counted_of_five_requests():
            for _ in range(5):
                client.send(b"?")
                client.recv(1)
                server.result()
            probe.end_interval()
            tasks.end_interval()
            readings = take_readings(tasks, interval := Interval(0), {})["waits"]
            probe.collect(readings, interval)
            probe.collect_long(readings, interval)
            return sum(it.view(Waits).served for it in interval.processes.values())

        probe.pause()
        probe.detach_frequent()
        assert counted_of_five_requests() == 0
        probe.attach_frequent()
        assert counted_of_five_requests() == 5
        probe.detach_frequent()
        assert counted_of_five_requests() == 5
