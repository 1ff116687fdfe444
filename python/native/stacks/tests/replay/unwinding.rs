use mitrace_stacks::event::{self, Header};
use zerocopy::IntoBytes;

use crate::host::Host;
use crate::recording::{Recording, WEIGHT_NS, fixture};

fn assert_as_gdb(name: &str) {
    let recording = Recording::named(name);
    assert_eq!(recording.by_gdb[..2], ["_start", "main"]);
    assert_eq!(Host::new().replay(1, &recording), recording.by_gdb);
}

#[test]
fn without_frame_pointers() {
    assert_as_gdb("calls");
}

#[test]
fn through_a_signal_handler() {
    assert_as_gdb("signal");
}

#[test]
fn through_generated_code_by_its_frame_pointer() {
    assert_eq!(
        Host::new().replay(1, &Recording::named("jit")),
        ["_start", "main", "generates_code", "[jit]", "leaf"]
    );
}

#[test]
fn a_record_without_a_stack_keeps_its_leaf_and_its_weight() {
    let (host, calls) = (Host::new(), Recording::named("calls"));
    host.start(1, &calls);
    for _ in 0..3 {
        host.send(calls.header(event::SAMPLE, 1).as_bytes());
    }
    let [(stack, weight_ns)] = &host.drain()[..] else {
        panic!("equal stacks were not summed");
    };
    assert_eq!(crate::host::names(stack), ["[truncated]", "leaf"]);
    assert_eq!(*weight_ns, 3 * WEIGHT_NS);
}

#[test]
fn a_page_that_could_not_be_copied_is_not_the_root() {
    let mut calls = Recording::named("calls");
    calls.memory.clear();
    assert_eq!(Host::new().replay(1, &calls), ["[truncated]", "leaf"]);
}

#[test]
fn records_that_make_no_sense_are_passed_over() {
    let (host, calls) = (Host::new(), Recording::named("calls"));
    host.send([0; 7]);
    host.send(calls.header(99, 1).as_bytes());
    assert_eq!(host.replay(1, &calls), calls.by_gdb);
}

fn total_weight_ns(host: &Host) -> u64 {
    host.drain().iter().map(|(_, weight_ns)| weight_ns).sum()
}

#[test]
fn no_word_on_the_stack_can_cost_a_sample() {
    let (host, signal) = (Host::new(), Recording::named("signal"));
    host.start(1, &signal);
    let whole = signal.sample(1);
    let words = (size_of::<Header>()..whole.len()).step_by(8);
    let mut sent = 0;
    for at in words.filter(|&at| whole[at..at + 8] != [0; 8]) {
        for word in [
            u64::MAX,
            u64::MAX - 7,
            signal.registers.sp,
            signal.registers.ip,
        ] {
            let mut damaged = whole.clone();
            damaged[at..at + 8].copy_from_slice(word.as_bytes());
            host.send(damaged);
            sent += 1;
        }
    }
    assert_eq!(total_weight_ns(&host), sent * WEIGHT_NS);
}

#[test]
fn no_damage_to_a_binary_can_cost_a_sample() {
    let (calls, whole) = (Recording::named("calls"), fixture("program"));
    let host = Host::new();
    for (pid, at) in (1..).zip((0..whole.len() - 3).step_by(4)) {
        let mut damaged = whole.clone();
        damaged[at..at + 4].fill(0xff);
        host.install("program", damaged);
        host.start(pid, &calls);
        host.send(calls.sample(pid));
        assert_eq!(total_weight_ns(&host), WEIGHT_NS, "at byte {at}");
    }
}
