use std::fs;

use mitrace_stacks::Kind;

use crate::host::{Host, renamed};
use crate::recording::{Recording, fixture};

#[test]
fn a_c_function_is_not_demangled() {
    let f = Recording::named("f");
    assert_eq!(Host::new().replay(1, &f), ["_start", "main", "f", "leaf"]);
}

#[test]
fn a_stripped_function_is_its_file_and_the_offset_of_its_start() {
    let host = Host::new();
    host.install("program", fixture("stripped"));
    let [through_calls, through_f] =
        [(1, "calls"), (2, "f")].map(|(pid, name)| host.replay(pid, &Recording::named(name)));
    assert_eq!(through_calls.len(), 5);
    assert!(through_calls.iter().all(|it| it.starts_with("program+0x")));
    // main makes the two calls from two places.
    assert_eq!(through_calls[..2], through_f[..2]);
    assert_ne!(through_calls[2], through_f[2]);
}

#[test]
fn from_a_separate_debug_file() {
    let (host, calls) = (Host::new(), Recording::named("calls"));
    host.install("program", fixture("stripped"));
    host.install("program.debug", fixture("program.debug"));
    assert_eq!(host.replay(1, &calls), calls.by_gdb);
}

#[test]
fn the_debug_file_of_another_build_is_refused() {
    let host = Host::new();
    let mut debug = fixture("program.debug");
    let owner = debug.windows(4).position(|it| it == b"GNU\0").unwrap();
    debug[owner + 4] ^= 1; // the first byte of the build ID
    host.install("program", fixture("stripped"));
    host.install("program.debug", debug);
    let names = host.replay(1, &Recording::named("calls"));
    assert!(names[4].starts_with("program+0x"));
}

#[test]
fn a_file_that_took_the_name_of_the_mapped_one_is_not_believed() {
    let (host, calls) = (Host::new(), Recording::named("calls"));
    host.start(1, &calls);
    host.install("program", renamed("program", "leaf", "fake"));
    host.send(calls.sample(1));
    assert!(host.names().last().unwrap().starts_with("program+0x"));
}

#[test]
fn a_file_that_is_cut_short_in_place_is_no_longer_read() {
    let (host, calls) = (Host::new(), Recording::named("calls"));
    assert_eq!(host.replay(1, &calls), calls.by_gdb);
    fs::write(host.path("program"), "").unwrap();
    host.send(calls.sample(1));
    assert!(host.names().last().unwrap().starts_with("program+0x"));
}

#[test]
fn the_last_finished_line_of_a_perf_map_names_generated_code() {
    let (host, jit) = (Host::new(), Recording::named("jit"));
    let code = jit.maps[0].addresses.start;
    let lines = format!("{code:#x} 8 old\nnonsense\n{code:x} 8 new name\n{code:x} 8 unfin");
    host.install("tmp/perf-1.map", lines);
    host.start(1, &jit);
    host.send(jit.sample(1));
    let (stack, _) = host.drain().remove(0);
    let frame = &stack.frames[3];
    assert_eq!((&*frame.name, frame.kind), ("new name", Kind::Jit));
}
