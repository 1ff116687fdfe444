/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the waits probe counts. */
#pragma once

#include "cells.h"

/* The first three are added to a kind of wait, and so may LONG_EVENT be. */
enum wait_series {
    /* Timings by object, and counters by thread. A timing's `waited_ns` was counted earlier. */
    WAITS_ENDED = 0,
    WAITS_OPEN = 56,    /* timings by object: those still going on as the interval ends */
    WAITS_SAMPLED = 56, /* counters by pool and stack id: the time that a stack stands for */
    /* Timings by peer. */
    PEER_ANSWERED = 112,
    PEER_CONNECTED,
    PEER_GIVEN_UP,
    PEER_NEVER_CONNECTED,
    PEER_SILENT,
    PEER_ANSWER_GREW, /* the whole length of one that was counted at its first byte */
    /* Counters by peer: time asleep on a connection, for the later parts of its answers. */
    PEER_REST_OF_ANSWER,
    /* Counters by thread: time with a request out that it did not sleep on. */
    PEER_OUTSTANDING,
    /* Counters by thread: requests on connections that the process accepted. */
    REQUESTS_SERVED,
    /* A counter: what the program on sched_switch took, for a few of the sleeps. */
    WAITS_OWN_TIME,
    /* Counters by disk and, above that, by kind of wait: the parts of those that ended. */
    DISK_HELD,
    DISK_QUEUED,
    DISK_IN_SERVICE,
    DISK_UNSEEN,
    DISK_KIND_SHIFT = 32,
};

_Static_assert(WAIT_KINDS <= WAITS_OPEN, "the series overlap");
