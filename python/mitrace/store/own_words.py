"""What `--redact` keeps of a note or of another tool's output: numbers, and the words listed here.

A sentence does not say which of its words came from the host, so any other word may have.
"""

from __future__ import annotations

import re

# Of the notes of this release and of earlier ones, so never take one out.
WORDS = """
--backend -i -l -n -v /sys a addresses against all allows an and another answer answered apart are
argument as at balancing baseline bcc-tools be because before behind boot born bpf bpfcc-tools
bpftrace bpftrace's btf budget build built but by bytes call cannot cap_bpf cap_perfmon
cap_sys_admin cap_sys_ptrace cap_sys_resource cap_syslog capabilities cause cgroups code compaction
config_debug_info_btf connection connections container core cost could count counted counts cpu
debian denied depend descriptors did directory distributions do does drops each ended entry estimate
events every exit expected failed fault faults fell few file filter flushes for forbids found frame
frames free-threaded from gave gives goroutines grant h had has have healthy here hides high holds
host host's http/2 huge hung if in inside install installed instead interval intervals invalid is it
its java judged kb keeps kernel kernel's kernel.perf_event_paranoid khugepaged's killed kinds know
lacks large later leaves left libbpf-tools lightest limit limitmemlock=infinity linux listen local
lock lockdown=confidentiality lockdown=integrity locked-memory low lsm major many mappings maps may
memlock memory min missing mistake mitrace mitrace_debug=1 more mount name names namespace
namespace's naming native need needs network no node none not numa numbers of ok on once one only
operation or other out outside over own p50 p99 package pages parent parts paths paused peer
percentiles perf perf_event_open permission permitted php pid pids pointers policy privileged probe
process process's processes programs python queues raise read reason refused refuses replaced
requests retransmits returns root rootless ruby run runs s sack save saved seccomp seen sees
selected set share shorter shows signal sleep so sockets some stacks stalls start starting starts
still stuck such sudo summed syscalls system takes target target's tcp tell that the their them
there they this those thp thread threads time timed tlb to told too trace traced transparent triage
try ubuntu ulimit under unix unlimited unsafe use user users uses v8 version waits was watch
websocket were udp quic estimates exact long scaled totals when which while whole whose will with
without work works would
"""
# Of the companions' headings.
THEIR_WORDS = """
avg block count ctrl-c device disk distribution end hit i/o latency ms msecs off-cpu rtt stack
threads tid us usecs
"""
# On which `watch` says that it saved a capture.
VERDICTS = """
cpu.interrupts cpu.steal disk.throttled
cpu.defences cpu.gc cpu.hot cpu.throttled cpu.waiting faults.cow faults.fork faults.io faults.lock
faults.numa faults.reclaim faults.slow faults.storm memory.growth memory.throttled
requests.blocked-loop requests.queue syscalls.clocksource syscalls.overhead tcp.listen-overflow
tcp.loss tcp.nagle tcp.no-sack thp.compaction thp.khugepaged unclear unexplained waits.dependency
waits.disk waits.goroutine-leak waits.lock waits.pipe waits.pool waits.programs waits.sleep
waits.stuck
"""
KNOWN = frozenset(f"{WORDS} {THEIR_WORDS} {VERDICTS}".split())

PUNCTUATION = "`'\"()[]{}.,:;"
NO_NAME = re.compile(
    r"[!-/:-@\[-`{-~…]+|[0-9][0-9,]*(?:\.[0-9]+)?%?|(?:[0-9-]{10}T)?[0-9]{2}:[0-9]{2}:[0-9]{2}Z?"
    r"|/?(?:host|address|path)-[0-9]+(?:\]?:[0-9]+)?"
)


def only_own_words(text: str) -> str:
    return re.sub(r"\S+", _if_known, text)


def _if_known(match: re.Match[str]) -> str:
    word = match[0].strip(PUNCTUATION)
    known = not word or word.lower() in KNOWN or NO_NAME.fullmatch(word)
    return match[0] if known else match[0].replace(word, "…", 1)
