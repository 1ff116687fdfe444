"""Telling a worker that asks a peer for its next job from a client that the peer holds up.

To the kernel both have sent a request and wait for the answer. The code that waits can tell them
apart. Failing that, a queue whose answers take very long may well be empty, and not slow.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from mitrace.analysis.causes import unclear
from mitrace.analysis.causes.scales import LONG_POLL_NS, NEARLY
from mitrace.analysis.ledger import Cause, Row, Samples, Standing, by_stack, total_ns
from mitrace.model.histogram import Histogram, bucket_middle
from mitrace.model.stacks import REMEMBERED_FRAMES, Frame, Stack
from mitrace.probes.waits.kinds import KINDS
from mitrace.probes.waits.tally import Waits

FOR_WORK = Cause("long_poll", "long poll", "waiting for work from {}", "idle", "idle")
PERHAPS_FOR_WORK = unclear.sleep(
    "perhaps_long_poll",
    "perhaps a long poll",
    "waiting for {}, in what may be a long poll",
    "network",
)

# Clients' functions: a pattern for the file or the full name, one for the name's last word, and
# what a wait under it is. Neither minds case, so that one line serves every language.
REDIS = r"redis|valkey|jedis|lettuce"
FUNCTIONS: tuple[tuple[str, str, Standing], ...] = (
    (REDIS, r"b[lr]pop|brpoplpush|blmove|b[lz]mpop|bzpop(min|max)", "idle"),
    (r"beanstalk|greenstalk|beaneater", r"reserve(_?with_?timeout)?", "idle"),
    (r"kombu|amqp", r"drain_events", "idle"),
    (r"pika", r"start_consuming", "idle"),
    (r"sidekiq", r"retrieve_work", "idle"),
    (r"/rq/", r"dequeue_any", "idle"),
    # These wait for work only if an argument says so.
    (REDIS, r"xread(group)?", "unclear"),
    (r"sqs", r"receive_?message", "unclear"),
    (r"kafka.*consumer", r"poll|consume", "unclear"),
    # These never do.
    (REDIS, r"[hm]?(get|set)(ex|nx|all)?|(in|de)cr(by)?|del(ete)?|exists|expire|ping", "held"),
    (REDIS, r"[lr](push|pop)|[sxz]add|[lz]range|smembers|publish|eval(sha)?", "held"),
)
# Peers that keep a request until there is work, by their program and by their usual port.
QUEUE_PROGRAMS = re.compile(r"(redis|valkey|keydb)-server|dragonfly|beanstalkd|gearmand")
QUEUE_PORTS = {"6379", "6380", "11300", "4730"}


def told_apart(waits: Waits, rows: list[Row]) -> list[Row]:
    """The rows, with the time of long polls taken out of those for answers."""
    asked = [row for row in rows if row.cause is KINDS["answer"] and row.time_ns]
    others = [row for row in rows if row.cause is not KINDS["answer"] or not row.time_ns]
    stacks: dict[Standing | None, Counter[Stack]] = {
        it: Counter() for it in ("idle", "unclear", "held", None)
    }
    for stack, time_ns in by_stack(asked).items():
        stacks[_standing(stack)][stack] = time_ns

    # Stacks are not kept by peer, so their time comes from the likeliest peers first.
    asked.sort(key=lambda row: (_is_queue(row), row.longest_ns), reverse=True)
    # A server may be polling on behalf of a client, who then waits too.
    idle = PERHAPS_FOR_WORK if waits.served else FOR_WORK
    rest = stacks["held"] + stacks[None]
    for cause, polls in ((idle, stacks["idle"]), (PERHAPS_FOR_WORK, stacks["unclear"])):
        if polls:
            parts = list(_split(asked, cause, polls, rest))
            asked = [row for row in parts if row.cause is not cause]
            others += [row for row in parts if row.cause is cause]

    ordinary_ns = sum(stacks["held"].values())
    for row in asked:
        held_ns = row.time_ns
        if not waits.served and _is_queue(row) and _is_mostly_long(waits, row):
            held_ns = min(held_ns, ordinary_ns)
            ordinary_ns -= held_ns
            others.append(row._replace(cause=PERHAPS_FOR_WORK, time_ns=row.time_ns - held_ns))
        if held_ns:
            others.append(row._replace(time_ns=held_ns))
    return others


def _standing(stack: Stack) -> Standing | None:
    """By the innermost function that is known, since a consumer's loop also calls its jobs."""
    return next(filter(None, map(_standing_of, reversed(stack))), None)


@lru_cache(REMEMBERED_FRAMES)
def _standing_of(frame: Frame) -> Standing | None:
    word, place = re.split(r"[.:#>]", frame.name)[-1], f"{frame.file} {frame.name}"
    for library, function, standing in FUNCTIONS:
        if re.fullmatch(function, word, re.IGNORECASE) and re.search(library, place, re.IGNORECASE):
            return standing
    return None


def _split(rows: list[Row], cause: Cause, polls: Samples, rest: Samples) -> Iterator[Row]:
    """Gives the time of `polls` to `cause`, out of the rows in their order."""
    left_ns = min(sum(polls.values()), total_ns(rows))
    for row in rows:
        taken_ns = min(left_ns, row.time_ns)
        left_ns -= taken_ns
        row = row._replace(samples=lambda: rest)
        if taken_ns:
            yield row._replace(cause=cause, time_ns=taken_ns, samples=lambda: polls)
        if taken_ns < row.time_ns:
            yield _without_longest(row, taken_ns) if taken_ns else row


def _without_longest(row: Row, taken_ns: int) -> Row:
    """The time is taken to be that of the waits that have not ended, and then of the longest."""
    left_ns = room_ns = row.time_ns - taken_ns
    kept = Histogram()
    for length_ns, count in _lengths(row.lengths):
        if fitting := min(count, round(max(0, room_ns) / length_ns)):
            kept.add(length_ns, fitting)
        room_ns -= length_ns * count
    longest_ns = row.longest_ns if 2 * room_ns > left_ns else kept.max_ns
    return row._replace(time_ns=left_ns, lengths=kept, longest_ns=longest_ns)


def _lengths(lengths: Histogram | None) -> list[tuple[int, int]]:
    """Each with its count, shortest first."""
    buckets = lengths.buckets.items() if lengths else ()
    return sorted((max(1, bucket_middle(at)), count) for at, count in buckets)


def _is_queue(row: Row) -> bool:
    if row.holder and QUEUE_PROGRAMS.fullmatch(row.holder["comm"]):
        return True
    return row.object.rpartition(":")[2] in QUEUE_PORTS


def _is_mostly_long(waits: Waits, row: Row) -> bool:
    """Did nearly all the time go to answers that took most of a second, or have not come?"""
    peer = waits.peers.get(row.object)
    # A client that wakes now and then to listen again has many short sleeps to one request.
    if peer and peer.silent_ns and peer.silent_ns >= NEARLY * (peer.silent_ns + peer.cost_ns):
        return True
    times_ns = [(length_ns, length_ns * count) for length_ns, count in _lengths(row.lengths)]
    short_ns = sum(ns for length_ns, ns in times_ns if length_ns < LONG_POLL_NS)
    return short_ns <= (1 - NEARLY) * max(row.time_ns, sum(ns for _, ns in times_ns))
