"""`make bench`: every target of speed, memory and accuracy. Usage: tests.bench [SECTION...]"""

import sys
import time

from tests.bench import (
    attachments,
    ballast,
    budget,
    capture_size,
    compare_live,
    forking,
    goroutines,
    launch,
    live_view,
    long_running,
    overhead,
    quiet_service,
    requests,
    runtimes,
    scheduling,
    stalls,
    syscall_estimate,
)
from tests.bench.targets import missed

SECTIONS = {
    "faults": overhead.faults,
    "syscalls": overhead.syscalls,
    "waits": scheduling.waits,
    "cpu": scheduling.cpu,
    "threads": scheduling.threads,
    "requests": requests.cost,
    "runtimes": runtimes.frames,
    "goroutines": goroutines.crowd,
    "top": live_view.own_cpu,
    "budget": lambda: budget.storms("faults", "syscalls"),
    "switches": lambda: budget.storms("switches"),
    "attachments": attachments.of_export,
    "redis": budget.redis,
    "quiet-redis": quiet_service.latency,
    "printed-cost": quiet_service.printed_cost,
    "unused": ballast.unused,
    "memory": overhead.memory,
    "attach": launch.attach,
    "stalls": stalls.attach,
    "estimate": syscall_estimate.accuracy,
    "capture": capture_size.long_captures,
    "forking": forking.long_reports,
    "watching": long_running.idle_watch,
    "compiling": long_running.compiling_node,
    "long-running": long_running.own_cost,
    "compare": compare_live.false_alarms,
}

if unknown := set(sys.argv[1:]) - SECTIONS.keys():
    sys.exit(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
sys.stdout.reconfigure(line_buffering=True)
print("Medians of several rounds, each with its 90% confidence interval")
for section in sys.argv[1:] or SECTIONS:
    start_s = time.monotonic()
    SECTIONS[section]()
    print(f"  ({section} took {time.monotonic() - start_s:.0f} s)")
sys.exit(f"\nMissed: {'; '.join(missed)}" if missed else 0)
