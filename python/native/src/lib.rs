//! The native half of mitrace: it loads and attaches BPF programs, reads their maps, and unwinds
//! and names stacks. Every decision is left to Python; `_native.pyi` describes this interface.

mod btf;
mod btf_excerpt;
mod calibrate;
mod cells;
mod declarations;
mod goroutines;
mod iterators;
mod kernel_symbols;
mod map;
mod object;
mod out_of_memory;
mod perf;
mod ring;
mod stacks;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::btf::KernelTypes;
    #[pymodule_export]
    use crate::calibrate::time_null_syscalls;
    #[pymodule_export]
    use crate::cells::{take_counters, take_timings, wait_for_programs};
    #[pymodule_export]
    use crate::declarations::declarations;
    #[pymodule_export]
    use crate::goroutines::{GoroutineSampler, Goroutines};
    #[pymodule_export]
    use crate::kernel_symbols::KernelSymbols;
    #[pymodule_export]
    use crate::map::Map;
    #[pymodule_export]
    use crate::object::{Link, Object, object_bytes};
    #[pymodule_export]
    use crate::perf::PerfEvent;
    #[pymodule_export]
    use crate::stacks::{Memory, Runtime, Stacks};

    #[pymodule_init]
    fn init(_: &super::Bound<'_, super::PyModule>) -> super::PyResult<()> {
        crate::object::capture_libbpf_log();
        Ok(())
    }
}
