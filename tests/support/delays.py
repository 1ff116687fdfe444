"""The kernel's delay accounting, read through taskstats: a truth that owes nothing to BPF."""

import socket
import struct

NETLINK_GENERIC, CONTROLLER = 16, 16
GET_FAMILY, FAMILY_ID, FAMILY_NAME = 3, 1, 2
GET_STATS, BY_PID, PID_AND_STATS, STATS = 1, 1, 4, 3
HEADERS_BYTES = 20
COMPACT_DELAY_TOTAL = 360  # its offset in struct taskstats, since Linux 5.17


def compaction_delay_ns(tid):
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as link:
        found = _ask(link, CONTROLLER, GET_FAMILY, FAMILY_NAME, b"TASKSTATS\0\0\0")
        (family,) = struct.unpack("H", found[FAMILY_ID])
        answer = _ask(link, family, GET_STATS, BY_PID, struct.pack("I", tid))
    stats = _attributes(answer[PID_AND_STATS])[STATS]
    return struct.unpack_from("Q", stats, COMPACT_DELAY_TOTAL)[0]


def _ask(link, family, command, attribute, value):
    body = struct.pack("BBHHH", command, 1, 0, 4 + len(value), attribute) + value
    link.send(struct.pack("IHHII", 16 + len(body), family, 1, 0, 0) + body)
    return _attributes(link.recv(8192)[HEADERS_BYTES:])


def _attributes(data):
    found = {}
    while data:
        length, kind = struct.unpack_from("HH", data)
        found[kind] = data[4:length]
        data = data[length + -length % 4 :]
    return found
