//! Turns the stack copies that `bpf/stacks.h` sends into named frames.
//!
//! One thread ([`reader`]) empties the ring and unwinds each copy, a few more ([`learner`]) read
//! `/proc`, where a stuck target can block them, and the caller of [`Stacks::drain`] looks up the
//! names. So nothing slow stands between the kernel and the unwinder.

mod binary;
mod cfi;
mod debug_file;
mod event;
mod golang;
mod learner;
mod lookalikes;
mod mapped_file;
mod mappings;
mod names;
mod perf_map;
mod process;
mod procfs;
mod reader;
mod ring;
mod signal;
mod stack;
mod tracker;
mod unwind;

use std::collections::HashMap;
use std::os::fd::RawFd;

use pyo3::prelude::*;
use pyo3::types::PyString;

use event::ProcessId;
use reader::Reader;

/// `(pid, birth, probe, label, frames from the root, whole, weight_ns)`
type Row<'py> = (u32, u32, u32, u64, Vec<Bound<'py, PyString>>, bool, u64);

/// Collects the stacks that are sampled into one ring buffer.
#[pyclass(frozen, module = "mitrace._native")]
pub struct Stacks {
    reader: Reader,
}

#[pymethods]
impl Stacks {
    #[new]
    fn new(ring_fd: RawFd) -> PyResult<Self> {
        let reader = Reader::start(ring_fd)?;
        Ok(Self { reader })
    }

    /// Reads the mappings of a running process in the background.
    fn learn(&self, pid: u32, birth: u32) {
        self.reader.learn(ProcessId { pid, birth });
    }

    /// Returns what was sampled since the last call, with identical stacks summed.
    fn drain<'py>(&self, py: Python<'py>) -> PyResult<Vec<Row<'py>>> {
        let stacks = py.detach(|| self.reader.drain().map(|stacks| names::sum(&stacks)))?;
        let mut strings = HashMap::new();
        let rows = stacks.into_iter().map(|(stack, weight_ns)| {
            let frames = stack.frames.into_iter().map(|name| {
                let string = strings.entry(name);
                string
                    .or_insert_with_key(|name| PyString::new(py, name))
                    .clone()
            });
            let ProcessId { pid, birth } = stack.process;
            (
                pid,
                birth,
                stack.probe,
                stack.label,
                frames.collect(),
                stack.whole,
                weight_ns,
            )
        });
        Ok(rows.collect())
    }

    /// Stops the threads. Later drains are empty.
    fn close(&self, py: Python<'_>) {
        py.detach(|| self.reader.close());
    }
}
