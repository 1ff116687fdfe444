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
use std::collections::hash_map::Entry;
use std::os::fd::RawFd;

use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use event::ProcessId;
use names::NamedFrame;
use reader::Reader;

/// `(pid, birth, probe, label, frames from the root, whole, weight_ns)`
type Row<'py> = (u32, u32, u32, u64, Vec<Bound<'py, PyTuple>>, bool, u64);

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
        let mut tuples = HashMap::new();
        let mut shared = |frame| match tuples.entry(frame) {
            Entry::Occupied(known) => Ok(Bound::clone(known.get())),
            Entry::Vacant(new) => to_tuple(py, new.key()).map(|tuple| new.insert(tuple).clone()),
        };
        let rows = stacks.into_iter().map(|(stack, weight_ns)| {
            let frames = stack.frames.into_iter().map(&mut shared);
            let ProcessId { pid, birth } = stack.process;
            Ok((
                pid,
                birth,
                stack.probe,
                stack.label,
                frames.collect::<PyResult<_>>()?,
                stack.whole,
                weight_ns,
            ))
        });
        rows.collect()
    }

    /// Stops the threads. Later drains are empty.
    fn close(&self, py: Python<'_>) {
        py.detach(|| self.reader.close());
    }
}

fn to_tuple<'py>(py: Python<'py>, frame: &NamedFrame) -> PyResult<Bound<'py, PyTuple>> {
    let kind = PyString::intern(py, frame.kind.as_str());
    let file = frame.file.as_deref().unwrap_or_default();
    (&*frame.name, kind, file, frame.line, frame.inlined).into_pyobject(py)
}
