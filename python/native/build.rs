//! Compiles each `NAME.bpf.c` below `bpf/` for the target's architecture and embeds the objects.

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

    let mut table = String::from("&[");
    for (name, source) in programs_below(sources) {
        let object = out.join(format!("{name}.bpf.o"));
        compile(&source, &sources.join("lib"), &object);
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

fn compile(source: &Path, lib: &Path, object: &Path) {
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
        .args([Path::new("-I"), lib])
        .args([format!("-ffile-prefix-map={libbpf_headers}=libbpf")])
        .args(["-fdebug-compilation-dir=.", "-c"])
        .args([source, Path::new("-o"), object])
        .status()
        .expect("clang is needed to build the BPF programs: install it, or set CLANG");
    assert!(status.success(), "{} did not compile", source.display());
}
