//! Hands the stacks that the `mitrace-stacks` crate unwinds and names to Python.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::os::fd::RawFd;
use std::path::Path;

use mitrace_stacks::{NamedFrame, ProcessId};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::ring::Ring;

/// `(pid, birth, probe, label, frames from the root, whole, weight_ns)`
type Row<'py> = (u32, u32, u32, u64, Vec<Bound<'py, PyTuple>>, bool, u64);

/// Collects the stacks that are sampled into one ring buffer.
#[pyclass(frozen, module = "mitrace._native")]
pub struct Stacks(mitrace_stacks::Stacks);

#[pymethods]
impl Stacks {
    #[new]
    fn new(ring_fd: RawFd) -> PyResult<Self> {
        let stacks = mitrace_stacks::Stacks::start(Ring::open(ring_fd)?, Path::new("/proc"))?;
        Ok(Self(stacks))
    }

    /// Takes a record that did not come through the ring.
    fn add(&self, record: &[u8]) {
        self.0.add(record.to_vec());
    }

    /// Reads the mappings of a running process in the background.
    fn learn(&self, pid: u32, birth: u32) {
        self.0.learn(ProcessId { pid, birth });
    }

    /// Returns what was sampled since the last call, with identical stacks summed.
    fn drain<'py>(&self, py: Python<'py>) -> PyResult<Vec<Row<'py>>> {
        let stacks = py.detach(|| self.0.drain())?;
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
        py.detach(|| self.0.close());
    }
}

fn to_tuple<'py>(py: Python<'py>, frame: &NamedFrame) -> PyResult<Bound<'py, PyTuple>> {
    let kind = PyString::intern(py, frame.kind.as_str());
    let file = frame.file.as_deref().unwrap_or_default();
    (&*frame.name, kind, file, frame.line, frame.inlined).into_pyobject(py)
}
