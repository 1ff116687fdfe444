//! Timing a syscall that does nothing, which leaves the cost of entering and leaving the kernel.

use std::time::{Duration, Instant};

use pyo3::prelude::*;

/// Enough to hide the clock reads, and few enough that most batches meet no interrupt.
const CALLS_PER_BATCH: u32 = 64;
const MIN_BATCHES: usize = 9;

/// Runs batches for about `duration_ns`, and returns the nanoseconds a call of each.
#[pyfunction]
pub fn time_null_syscalls(py: Python<'_>, duration_ns: u64) -> Vec<f64> {
    py.detach(|| {
        let deadline = Instant::now() + Duration::from_nanos(duration_ns);
        let mut batches = Vec::new();
        time_batch(); // warms the caches
        while batches.len() < MIN_BATCHES || Instant::now() < deadline {
            batches.push(time_batch());
        }
        batches
    })
}

fn time_batch() -> f64 {
    let start = Instant::now();
    for _ in 0..CALLS_PER_BATCH {
        // SAFETY: this call takes no arguments and changes nothing. No C library caches it.
        unsafe { libc::syscall(libc::SYS_getppid) };
    }
    start.elapsed().as_nanos() as f64 / f64::from(CALLS_PER_BATCH)
}
