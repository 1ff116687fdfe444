/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the cpu probe counts. */
#pragma once

#include "cells.h"

enum cpu_series {
    CPU_SAMPLES, /* the sum is the time spent taking them */
    CPU_QUEUED,  /* the row is the PID that had the CPU, or 0 if it was idle or is out of sight */
    CPU_INTERRUPTED, /* the row is the interrupt's number */
};
