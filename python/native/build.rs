//! Compiles each `bpf/NAME.bpf.c` for the target's architecture and embeds the objects.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let sources = Path::new("../../bpf");
    let out = PathBuf::from(env::var("OUT_DIR").unwrap());
    println!("cargo:rerun-if-changed={}", sources.display());
    println!("cargo:rerun-if-env-changed=CLANG");

    let mut names: Vec<String> = fs::read_dir(sources)
        .expect("the bpf/ folder is missing")
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter_map(|file| file.strip_suffix(".bpf.c").map(String::from))
        .collect();
    names.sort();

    let mut table = String::from("&[");
    for name in names {
        let object = out.join(format!("{name}.bpf.o"));
        compile(&sources.join(format!("{name}.bpf.c")), &object);
        write!(table, "({name:?}, include_bytes!({object:?})),").unwrap();
    }
    fs::write(out.join("objects.rs"), table + "]").unwrap();
}

fn compile(source: &Path, object: &Path) {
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
        .args([format!("-ffile-prefix-map={libbpf_headers}=libbpf")])
        .args(["-fdebug-compilation-dir=.", "-c"])
        .args([source, Path::new("-o"), object])
        .status()
        .expect("clang is needed to build the BPF programs: install it, or set CLANG");
    assert!(status.success(), "{} did not compile", source.display());
}
