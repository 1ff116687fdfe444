//! The `.sample` files that `recordings/record.sh` makes.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use mitrace_stacks::ProcessId;
use mitrace_stacks::event::{self, Header, Image, Layout, MAX_LINKS, PAGE_BYTES, Registers};
use zerocopy::{FromZeros, IntoBytes};

pub const WEIGHT_NS: u64 = 1000;

pub fn fixture(name: &str) -> Vec<u8> {
    fs::read(folder().join(name)).unwrap()
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings")
}

#[derive(Clone)]
pub struct Map {
    pub addresses: Range<u64>,
    pub permissions: String,
    pub offset: u64,
    /// Empty for anonymous memory.
    pub file: String,
}

#[derive(Clone)]
pub struct Recording {
    /// The stack as gdb gave it, from the root.
    pub by_gdb: Vec<String>,
    pub registers: Registers,
    pub image: Image,
    pub maps: Vec<Map>,
    pub memory: Vec<(u64, Vec<u8>)>,
}

fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits, 16).unwrap()
}

impl Recording {
    pub fn named(name: &str) -> Self {
        let mut it = Self {
            by_gdb: Vec::new(),
            registers: Registers::new_zeroed(),
            image: Image::new_zeroed(),
            maps: Vec::new(),
            memory: Vec::new(),
        };
        let text = String::from_utf8(fixture(&format!("{name}.sample"))).unwrap();
        for line in text.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["gdb", ref names @ ..] => it.by_gdb = names.iter().map(|&it| it.into()).collect(),
                ["registers", ip, sp, fp] => {
                    let [ip, sp, fp] = [ip, sp, fp].map(hex);
                    it.registers = Registers { ip, sp, fp, lr: 0 };
                }
                ["image", start_code, end_code, start_stack] => {
                    it.image = Image {
                        start_code: hex(start_code),
                        end_code: hex(end_code),
                        start_stack: hex(start_stack),
                    }
                }
                ["map", addresses, permissions, offset, ref file @ ..] => {
                    let (start, end) = addresses.split_once('-').unwrap();
                    it.maps.push(Map {
                        addresses: hex(start)..hex(end),
                        permissions: permissions.into(),
                        offset: hex(offset),
                        file: file.concat(),
                    });
                }
                ["memory", address, digits] => {
                    let pairs = (0..digits.len()).step_by(2);
                    let bytes = pairs.map(|at| hex(&digits[at..at + 2]) as u8);
                    it.memory.push((hex(address), bytes.collect()));
                }
                _ => panic!("{name}.sample has a strange line: {line}"),
            }
        }
        it
    }

    pub fn header(&self, kind: u32, pid: u32) -> Header {
        let is_code = |map: &&Map| map.permissions.starts_with("r-x");
        let code = self.maps.iter().filter(is_code);
        let code_bytes: u64 = code
            .map(|map| map.addresses.end - map.addresses.start)
            .sum();
        Header {
            kind,
            process: ProcessId { pid, birth: 1 },
            weight_ns: WEIGHT_NS,
            layout: Layout {
                image: self.image,
                mmap_base: 0,
                exe_inode: 1,
                code_pages: code_bytes / PAGE_BYTES,
            },
            registers: self.registers,
            ..Header::new_zeroed()
        }
    }

    /// The record that the kernel would have sent, but without the chain of frame pointers.
    pub fn sample(&self, pid: u32) -> Vec<u8> {
        let pages = self.pages(self.registers.sp, self.image.start_stack);
        let header = Header {
            pages: (pages.len() as u64 / PAGE_BYTES) as u32,
            ..self.header(event::SAMPLE, pid)
        };
        [header.as_bytes(), &[0; MAX_LINKS * 16], &pages].concat()
    }

    /// From the page of one address to that of another.
    fn pages(&self, lowest: u64, highest: u64) -> Vec<u8> {
        let addresses = lowest / PAGE_BYTES * PAGE_BYTES..(highest / PAGE_BYTES + 1) * PAGE_BYTES;
        let mut bytes = vec![0; (addresses.end - addresses.start) as usize];
        for (address, row) in self.memory.iter().filter(|it| addresses.contains(&it.0)) {
            bytes[(address - addresses.start) as usize..][..row.len()].copy_from_slice(row);
        }
        bytes
    }
}
