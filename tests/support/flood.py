"""Packets that are not for the target, and that a long firewall looks at on the target's CPU."""

import os

from tests.support.workload import workload_path

FIRST_CPU, LAST_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

WIRING = """
ip link add flood type veth peer name wall
ip link set wall up && ip link set flood up
ip address add 192.0.2.1/24 dev flood
ip neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev flood
ip link set wall address 02:00:00:00:00:02
mount -t sysfs none /mnt
printf %x $((1 << {cpu})) >/mnt/class/net/wall/queues/rx-0/rps_cpus
umount /mnt
{{
  echo 'table ip wall {{ chain in {{ type filter hook prerouting priority 0; iif != wall accept'
  seq -f 'udp dport %g drop' 1000 {last_port}
  echo 'drop; }}; }}'
}} | nft -f -
"""


def wiring(rules):
    """A command for a network and a mount namespace of the test's own. It steers to FIRST_CPU."""
    return ["sh", "-ec", WIRING.format(cpu=FIRST_CPU, last_port=1000 + rules)]


def flood(pause_us=0):
    """A command that sends for ever, from another CPU."""
    return ["taskset", "-c", LAST_CPU, workload_path("flood"), "192.0.2.2", pause_us]
