"""What the waits probe keeps of a process."""

from __future__ import annotations

from typing import Any, Literal, TypedDict, cast

from mitrace.model import io_limit, shapes
from mitrace.model.capture import BY_POOL, BY_THREAD
from mitrace.model.holds import NUMBER, Form, Holds, Text
from mitrace.model.views import Count, CountBy, Fact, Kept, Table, TableBy, TallyView, Times
from mitrace.privacy.objects import OBJECT
from mitrace.probes.waits.kinds import KINDS, Kind


class Holder(TypedDict):
    pid: int
    tid: int | None  # None where the whole process holds it
    comm: str


class Sleeper(TypedDict):
    """A thread that was being held up as the interval ended."""

    tid: int
    comm: str
    kind: Kind
    object: str
    length_ns: int
    holder: Holder | None
    where: str


HOLDER_SHAPE: shapes.Shape = {"pid": int, "tid": int, "comm": str}
SLEEPER_SHAPE: shapes.Shape = {
    **dict.fromkeys(("tid", "length_ns"), int),
    **dict.fromkeys(("comm", "kind", "object", "where"), str),
    "holder": HOLDER_SHAPE,
}

HOLDER_HOLDS: Holds = {"comm": Text.PROGRAM}
SLEEPER_HOLDS: Holds = {
    "comm": Text.PROGRAM,
    "kind": Form("|".join(KINDS)),
    "object": OBJECT,
    "holder": HOLDER_HOLDS,
    "where": Text.FUNCTION,
}


class Held(TallyView):
    held_by = Fact(dict, HOLDER_HOLDS)

    @property
    def holder(self) -> Holder | None:
        return _holder(self.held_by)


RUNNING = "running"  # in place of a kind of wait


class Holding(TallyView):
    """What a holder did. `count` is of samples, and `cost_ns` only weighs them."""

    length_ns = Count()


class Waited(Held):
    """The waits of one kind on one object. `count` and `latency` are of those that ended."""

    open = Fact(int)
    opened_with = Fact(str, Form("O_D?SYNC"))  # the flag that makes each write wait for the disk
    holding = TableBy[Kind, Holding](Holding, "holding.{}", keys=OBJECT)


class Peer(Held):
    """`count`, `latency` and `cost_ns` are of requests, from a send to the last byte back."""

    connects = Times()
    connect_ns = Count()
    rest_asleep_ns = Count()  # of the sleeps that were "unasked", those for the rest of an answer
    given_up = Count()  # connects and requests that were abandoned, and are among those above
    silent_ns = Fact(int)  # the age of the oldest request that has no answer yet


class Crowd(TallyView):
    """The goroutines at one place in the code. `count` is how many more there came to be."""

    left = Count()
    function = Fact(str, Text.FUNCTION)
    reason = Fact(str, Text.FUNCTION)  # as Go's runtime words it


DiskPart = Literal["held", "queued", "in_service", "unseen"]
DISK_PARTS: dict[DiskPart, str] = {
    "held": "held by a limit",
    "queued": "queued",
    "in_service": "in service",
    "unseen": "spent with no request under way",
}


class DiskWaits(TallyView):
    """Those of one kind for one disk that ended. Only the proportions of their parts hold."""

    part_ns = CountBy[DiskPart]("part.{}")

    @property
    def total_ns(self) -> int:
        return sum(self.part_ns.present().values())


class DiskUser(TallyView):
    """`count` is of requests, and `cost_ns` is their time in service."""

    read_bytes = Count()
    written_bytes = Count()
    pid = Fact(int)  # None for the kernel's threads
    limit_file = Fact(str, Text.CGROUP)  # in which its cgroup could be given a limit

    @property
    def limit_key(self) -> str:
        return "rbps" if self.read_bytes > self.written_bytes else "wbps"


class Disk(TallyView):
    """`cost_ns` is the time in service of all requests, the target's too."""

    device = Fact(str, io_limit.DEVICE)
    others = Table(DiskUser, keys=Text.PROGRAM)


class Disks(TallyView):
    """Those that the target waited for."""

    name = "waits"

    by_name = Table(Disk, "disks", keys=Text.HANDLE)


class Asleep(TallyView):
    time_ns = CountBy[Kind]("kind.{}")
    # With a request out that no thread slept on. That much of an event loop's sleep is not idle.
    outstanding_ns = Count()

    @property
    def total_ns(self) -> int:
        return sum(self.time_ns.present().values())

    @property
    def for_peers_ns(self) -> int:
        return min(self.outstanding_ns, self.time_ns["event_loop"])


class Waits(Asleep):
    """`count` is of all sleeps. `cost_ns` and `latency` are of those that held work up."""

    name = "waits"

    served = Count()  # requests, on connections that the process accepted
    on = TableBy[Kind, Waited](Waited, "on.{}", keys=OBJECT)
    peers = Table(Peer, keys=OBJECT)  # "ADDRESS:PORT", or a Unix socket
    by_pool = Table(Asleep, BY_POOL, keys=Text.PROGRAM)
    by_thread = Table(Asleep, BY_THREAD, keys=NUMBER)
    asleep = Fact(list, SLEEPER_HOLDS)
    disks = TableBy[Kind, DiskWaits](DiskWaits, "disks.{}", keys=Text.HANDLE)
    io_limits = Fact(list, io_limit.HOLDS)  # once one has held it back

    # Goroutines wait side by side with the threads, and are in none of the above but the stacks.
    of_goroutines = TableBy[Kind, Waited](Waited, "goroutines.{}", keys=OBJECT)
    goroutines = Fact(int)
    censuses = Count()
    censuses_with_more = Count()
    goroutines_gained = Count()
    goroutines_lost = Count()
    crowds = Table(Crowd, keys=Text.FUNCTION)

    def time_on_ns(self, kind: Kind, name: str) -> int:
        """A sleep for the rest of an answer is known to be that only afterwards."""
        timed_ns = it.cost_ns if (it := self.on[kind].get(name)) else 0
        peer, unasked = self.peers.get(name), self.on["unasked"].get(name)
        rest_ns = max(0, min(peer.rest_asleep_ns, unasked.cost_ns)) if peer and unasked else 0
        return timed_ns + {"answer": rest_ns, "unasked": -rest_ns}.get(kind, 0)

    @property
    def sleepers(self) -> list[Sleeper]:
        found = self.asleep or []
        shapes.check(found, [SLEEPER_SHAPE], "the fact asleep")
        whole = (it for it in found if it and it.get("kind") in KINDS and _is_whole(it))
        return [cast(Sleeper, it | {"holder": _holder(it.get("holder"))}) for it in whole]


KEPT = Kept(Waits, Disks)


def _is_whole(sleeper: dict[str, Any]) -> bool:
    return None not in map(sleeper.get, Sleeper.__annotations__.keys() - {"holder"})


def _holder(fact: dict[str, Any] | None) -> Holder | None:
    shapes.check(fact, HOLDER_SHAPE, "a holder")
    if not fact or not fact.get("pid"):
        return None
    return Holder(pid=fact["pid"], tid=fact.get("tid"), comm=fact.get("comm") or "?")
