//! Compiles each `NAME.bpf.c` below `bpf/` for the target's architecture and embeds the objects.
//! The C code learns from here which probes there are, so that it needs no list of its own.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let sources = Path::new("../../bpf");
    let out = PathBuf::from(env::var("OUT_DIR").unwrap());
    println!("cargo:rerun-if-changed={}", sources.display());
    println!("cargo:rerun-if-env-changed=CLANG");

    write_probe_headers(&sources.join("probes"), &out);
    let mut table = String::from("&[");
    for (name, source) in programs_below(sources) {
        let object = out.join(format!("{name}.bpf.o"));
        let headers = [sources.join("lib"), sources.join("probes"), out.clone()];
        compile(&source, &headers, &object);
        write!(table, "({name:?}, include_bytes!({object:?})),").unwrap();
    }
    fs::write(out.join("objects.rs"), table + "]").unwrap();
}

/// The path of each `NAME.bpf.c`, by its name.
fn programs_below(folder: &Path) -> BTreeMap<String, PathBuf> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).expect("the bpf/ folder is missing") {
        let path = entry.unwrap().path();
        let file = path.file_name().unwrap().to_string_lossy();
        if path.is_dir() {
            found.extend(programs_below(&path));
        } else if let Some(name) = file.strip_suffix(".bpf.c") {
            found.insert(name.to_owned(), path.clone());
        }
    }
    found
}

/// A probe's `state.h` becomes a part of every traced thread, and its `on_switch.h` a hook.
fn write_probe_headers(probes: &Path, out: &Path) {
    let [mut ids, mut states, mut fields, mut hooks, mut calls] = [const { String::new() }; 5];
    for name in programs_below(probes).keys() {
        let id = format!("PROBE_{}", name.to_uppercase());
        ids += &format!("{id}, ");
        if probes.join(name).join("state.h").exists() {
            states += &format!("#include \"{name}/state.h\"\n");
            fields += &format!("struct {name}_state {name}; ");
        }
        if probes.join(name).join("on_switch.h").exists() {
            hooks += &format!("#include \"{name}/on_switch.h\"\n");
            calls += &format!("DO({id}, {name}_on_switch) ");
        }
    }
    let ids = format!("enum probe {{ PROBE_TASKS, {ids}PROBE_COUNT }};");
    let header = format!("{ids}\n{states}struct probe_states {{ {fields}}};\n");
    fs::write(out.join("probes.h"), header).unwrap();
    let header = format!("{hooks}#define EACH_SWITCH_HOOK(DO) {calls}\n");
    fs::write(out.join("switch_hooks.h"), header).unwrap();
}

fn compile(source: &Path, headers: &[PathBuf], object: &Path) {
    let arch = match env::var("CARGO_CFG_TARGET_ARCH").unwrap().as_str() {
        "x86_64" => "x86",
        "aarch64" => "arm64",
        other => panic!("mitrace runs on x86-64 and arm64, not on {other}"),
    };
    let libbpf_headers = env::var("DEP_BPF_INCLUDE").unwrap();
    let status = Command::new(env::var("CLANG").unwrap_or("clang".into()))
        // v2 is the newest instruction set that every supported verifier follows well.
        .args(["-target", "bpfel", "-mcpu=v2", "-O2", "-g", "-Wall"])
        .arg(format!("-D__TARGET_ARCH_{arch}"))
        .args(["-I", &libbpf_headers])
        .args(headers.iter().flat_map(|folder| [Path::new("-I"), folder]))
        .args([format!("-ffile-prefix-map={libbpf_headers}=libbpf")])
        .args(["-fdebug-compilation-dir=.", "-c"])
        .args([source, Path::new("-o"), object])
        .status()
        .expect("clang is needed to build the BPF programs: install it, or set CLANG");
    assert!(status.success(), "{} did not compile", source.display());
}
