//! The names of the kernel's functions. There are too many to keep as Python objects.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;

use pyo3::prelude::*;

#[pyclass(frozen)]
#[derive(Default)]
pub struct KernelSymbols {
    /// Each function's address, in order, and where its name lies in `names`.
    starts: Vec<(u64, Range<u32>)>,
    names: String,
}

#[pymethods]
impl KernelSymbols {
    /// There are none if the file cannot be read.
    #[new]
    fn new(py: Python<'_>) -> Self {
        py.detach(|| Self::read(BufReader::new(File::open("/proc/kallsyms")?)))
            .unwrap_or_default()
    }

    /// None for all of them where the kernel hides its addresses.
    fn name(&self, address: u64) -> Option<&str> {
        let after = self.starts.partition_point(|(start, _)| *start <= address);
        let (_, name) = &self.starts[after.checked_sub(1)?];
        Some(&self.names[name.start as usize..name.end as usize])
    }
}

impl KernelSymbols {
    fn read(lines: impl BufRead) -> io::Result<Self> {
        let mut symbols = Self::default();
        for line in lines.lines() {
            if let Some((address, name)) = function_in(&line?) {
                let from = symbols.names.len() as u32;
                symbols.names += name;
                let to = symbols.names.len() as u32;
                symbols.starts.push((address, from..to));
            }
        }
        symbols.starts.sort_by_key(|(address, _)| *address);
        Ok(symbols)
    }
}

fn function_in(line: &str) -> Option<(u64, &str)> {
    let mut words = line.split_ascii_whitespace();
    let (address, kind, name) = (words.next()?, words.next()?, words.next()?);
    let address = u64::from_str_radix(address, 16).ok()?;
    // A `__pfx_` symbol marks the padding before a function.
    let is_code = matches!(kind, "t" | "T" | "w" | "W") && !name.starts_with("__pfx_");
    (is_code && address != 0).then_some((address, name))
}
