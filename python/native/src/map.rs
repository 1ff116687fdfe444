//! BPF maps as plain bytes.

use std::ffi::c_void;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::ptr;

use libbpf_rs::{ErrorKind, MapCore, MapFlags, MapHandle};
use pyo3::prelude::*;

use crate::object::os_error;

const BATCH: usize = 256;

type Items = Vec<(Vec<u8>, Vec<u8>)>;
type ReadBatch = unsafe extern "C" fn(
    RawFd,
    *mut c_void,
    *mut c_void,
    *mut c_void,
    *mut c_void,
    *mut u32,
    *const libbpf_sys::bpf_map_batch_opts,
) -> i32;

#[pyclass(frozen)]
pub struct Map(pub MapHandle);

#[pymethods]
impl Map {
    pub fn fileno(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }

    fn get(&self, key: &[u8]) -> PyResult<Option<Vec<u8>>> {
        self.0.lookup(key, MapFlags::ANY).map_err(os_error)
    }

    fn get_per_cpu(&self, key: &[u8]) -> PyResult<Vec<Vec<u8>>> {
        let values = self.0.lookup_percpu(key, MapFlags::ANY).map_err(os_error)?;
        Ok(values.unwrap_or_default())
    }

    pub fn set(&self, key: &[u8], value: &[u8]) -> PyResult<()> {
        self.0.update(key, value, MapFlags::ANY).map_err(os_error)
    }

    /// Removes the key, if it is there.
    pub fn discard(&self, key: &[u8]) -> PyResult<()> {
        match self.0.delete(key) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(os_error(error)),
            _ => Ok(()),
        }
    }

    pub fn items(&self) -> PyResult<Items> {
        self.read_all(libbpf_sys::bpf_map_lookup_batch)
    }

    /// Empties the map, and returns what it held.
    fn take_items(&self) -> PyResult<Items> {
        self.read_all(libbpf_sys::bpf_map_lookup_and_delete_batch)
    }
}

impl Map {
    /// libbpf-rs's iterator stops at the first short batch, but the kernel returns one whenever
    /// the next hash bucket would not fit. Only ENOENT marks the end.
    fn read_all(&self, read_batch: ReadBatch) -> PyResult<Items> {
        assert!(!self.0.map_type().is_percpu(), "use get_per_cpu");
        let (key_size, value_size) = (self.0.key_size() as usize, self.0.value_size() as usize);
        let mut keys = vec![0; BATCH * key_size];
        let mut values = vec![0; BATCH * value_size];
        let mut position = vec![0u8; key_size.max(size_of::<u32>())];
        let next: *mut c_void = position.as_mut_ptr().cast();
        let mut from = ptr::null_mut();
        let mut items = Vec::new();
        loop {
            let mut count = BATCH as u32;
            let (to_keys, to_values) = (keys.as_mut_ptr().cast(), values.as_mut_ptr().cast());
            // SAFETY: the buffers hold `count` entries.
            let result = unsafe {
                read_batch(
                    self.fileno(),
                    from,
                    next,
                    to_keys,
                    to_values,
                    &mut count,
                    ptr::null(),
                )
            };
            if result != 0 && result != -libc::ENOENT {
                return Err(os_error(libbpf_rs::Error::from_raw_os_error(-result)));
            }
            let pairs = keys.chunks(key_size).zip(values.chunks(value_size));
            items.extend(
                pairs
                    .take(count as usize)
                    .map(|(k, v)| (k.to_vec(), v.to_vec())),
            );
            if result != 0 {
                return Ok(items);
            }
            from = next;
        }
    }
}
