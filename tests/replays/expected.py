"""What each scene must be found to be. It is model-labelled, and never taken from a report."""

# The warnings and criticals of each incident: all of them, and in this order.
INCIDENTS = {
    "fault_storm": ["faults.storm"],
    "copy_on_write": ["faults.cow"],
    "growing_memory": ["memory.growth", "faults.storm"],
    "crowded_disk": ["waits.disk"],
    "limit_on_a_disk": ["disk.throttled"],
    "held_up_faults": ["faults.slow"],
    "unfinished_faults": ["faults.slow"],
    "cgroup_limit": ["faults.reclaim"],
    "direct_reclaim": ["faults.reclaim", "faults.storm", "faults.slow"],
    "slow_disk": ["faults.io"],
    "slow_swap": ["faults.io"],
    "address_space_lock": ["faults.lock", "cpu.waiting"],
    "numa_balancing": ["faults.numa"],
    "compaction": ["thp.compaction"],
    "compaction_by_faults": ["thp.compaction"],
    "compaction_by_thp": ["thp.compaction"],
    "php_with_thp": ["thp.compaction"],
    "khugepaged_in_the_way": ["thp.khugepaged"],
    "small_reads": ["syscalls.overhead"],
    "kpti_on": ["syscalls.overhead"],
    "clock_acpi_pm": ["syscalls.clocksource"],
    "path_loss": ["tcp.loss"],
    "bursts_with_sack": ["tcp.loss"],
    "bursts_without_sack": ["tcp.no-sack", "tcp.loss"],
    "peer_without_sack": ["tcp.no-sack", "tcp.loss"],
    "deaf_server": ["tcp.listen-overflow"],
    "split_answers": ["tcp.nagle"],
    "cpu_starvation": ["cpu.waiting"],
    "slow_disk_and_path_loss": ["faults.io", "tcp.loss"],
    "file_lock": ["waits.lock"],
    "full_pipe": ["waits.pipe"],
    "slow_peer": ["waits.dependency"],
    "slow_token_refresh": ["waits.dependency"],
    "lock_held_during_a_call": ["waits.lock"],
    "deadlock": ["waits.stuck"],
    "cpu_quota": ["cpu.throttled", "cpu.waiting"],
    "over_memory_high": ["memory.throttled"],
    "steady_work": ["faults.storm"],
    "twice_the_work": ["faults.storm"],
    "cpu_clock_reads": ["syscalls.overhead"],
    "probe_stopped": ["faults.storm", "faults.cow", "no-data"],
    "nobody_of_that_name": ["no-data"],
    "unseen_faults": ["no-data"],
    "faults_on_a_budget": ["faults.storm"],
    "syscalls_on_a_budget": ["syscalls.overhead"],
    "forking_command": ["faults.storm"],
    "bpftrace_held_up_faults": ["faults.slow"],
}

# These raise no warning, though each resembles an incident with the verdicts listed.
LOOK_ALIKES = {
    "busy": ["cpu.waiting", "faults.storm", "no-data"],
    "idle": ["no-data"],
    "huge_page_faults": ["faults.storm"],
    "cached_file": ["faults.io"],
    "fast_disk": ["faults.io"],
    "briefly_held_up_fault": ["faults.slow"],
    "room_to_grow": ["faults.reclaim"],
    "faulting_threads": ["faults.lock"],
    "numa_balancing_at_rest": ["faults.numa"],
    "compaction_cured": ["thp.compaction"],
    "php_without_thp": ["thp.compaction"],
    "helpful_huge_pages": ["thp.compaction"],
    "khugepaged_out_of_the_way": ["thp.khugepaged"],
    "large_reads": ["syscalls.overhead"],
    "kpti_off": ["syscalls.overhead"],
    "clock_tsc": ["syscalls.clocksource"],
    "local_drops": ["tcp.loss"],
    "no_loss": ["tcp.loss"],
    "no_loss_without_sack": ["tcp.no-sack"],
    "split_answers_with_nodelay": ["tcp.nagle"],
    "accepting_server": ["tcp.listen-overflow"],
    "brief_file_lock": ["waits.lock"],
    "quick_peer": ["waits.dependency"],
    "quick_token_refresh": ["waits.dependency"],
    "idle_pool": ["waits.stuck"],
    "hot_loop": ["cpu.waiting", "cpu.gc"],
    "tcp_probe_refused": [],
    "bpftrace_path_loss": [],
}

# Their verdicts differ from run to run. Only what they compare as is fixed.
ONLY_COMPARED = ["jobs_without_kpti", "jobs_with_kpti"]

# (before, after): the result
COMPARISONS = {
    ("compaction_by_thp", "compaction_cured"): "improved",
    ("php_without_thp", "php_with_thp"): "regressed",
    ("steady_work", "twice_the_work"): "regressed",
    ("kpti_off", "kpti_on"): "regressed",
    ("jobs_without_kpti", "jobs_with_kpti"): "regressed",
    ("bursts_with_sack", "bursts_without_sack"): "regressed",
}

# Blinding cannot be replayed on these, whose captures lack the kernel's counter that it rests on.
# tests/live/test_safety_net.py stages the first kinds anew, and tests/vm the others.
BLINDED_LIVE = {
    *("small_reads", "syscalls_on_a_budget", "unfinished_faults"),
    *("path_loss", "slow_disk_and_path_loss", "deaf_server"),
    *("compaction", "compaction_by_thp", "khugepaged_in_the_way", "direct_reclaim"),
    "split_answers",  # no counter of the kernel's shows it, live or replayed
    "php_with_thp",  # its cgroup is shared, so the pressure there raises no alarm
    *("kpti_on", "clock_acpi_pm", "bursts_with_sack", "bursts_without_sack", "peer_without_sack"),
}
