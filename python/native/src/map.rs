//! BPF maps as plain bytes.

use std::os::fd::{AsFd, AsRawFd, RawFd};

use libbpf_rs::{ErrorKind, MapCore, MapFlags, MapHandle};
use pyo3::prelude::*;

use crate::object::os_error;

const BATCH: u32 = 256;

#[pyclass(frozen)]
pub struct Map(pub MapHandle);

#[pymethods]
impl Map {
    fn fileno(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }

    fn get(&self, key: &[u8]) -> PyResult<Option<Vec<u8>>> {
        self.0.lookup(key, MapFlags::ANY).map_err(os_error)
    }

    fn get_per_cpu(&self, key: &[u8]) -> PyResult<Vec<Vec<u8>>> {
        let values = self.0.lookup_percpu(key, MapFlags::ANY).map_err(os_error)?;
        Ok(values.unwrap_or_default())
    }

    fn set(&self, key: &[u8], value: &[u8]) -> PyResult<()> {
        self.0.update(key, value, MapFlags::ANY).map_err(os_error)
    }

    /// Removes the key, if it is there.
    pub fn discard(&self, key: &[u8]) -> PyResult<()> {
        match self.0.delete(key) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(os_error(error)),
            _ => Ok(()),
        }
    }

    fn is_empty(&self) -> bool {
        self.0.keys().next().is_none()
    }

    pub fn items(&self) -> PyResult<Vec<(Vec<u8>, Vec<u8>)>> {
        let batches = self.0.lookup_batch(BATCH, MapFlags::ANY, MapFlags::ANY);
        Ok(batches.map_err(os_error)?.collect())
    }

    /// Empties the map, and returns what it held.
    fn take_items(&self) -> PyResult<Vec<(Vec<u8>, Vec<u8>)>> {
        let batches = self
            .0
            .lookup_and_delete_batch(BATCH, MapFlags::ANY, MapFlags::ANY);
        Ok(batches.map_err(os_error)?.collect())
    }
}
