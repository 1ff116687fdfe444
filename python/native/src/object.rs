//! Loading the embedded BPF objects, and attaching their programs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;

use libbpf_rs::btf::types::DataSec;
use libbpf_rs::{AsRawLibbpf, Btf, MapCore, MapHandle, ObjectBuilder, OpenObject, PrintLevel};
use pyo3::exceptions::{PyKeyError, PyOSError};
use pyo3::prelude::*;

use crate::btf::KernelTypes;
use crate::btf_excerpt::Excerpt;
use crate::iterators::{iterate, link_to_process};
use crate::map::Map;

pub const OBJECTS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/objects.rs"));

/// The ELF file that `NAME.bpf.c` was compiled to.
pub fn embedded(name: &str) -> PyResult<&'static [u8]> {
    let found = OBJECTS.iter().find(|(known, _)| *known == name);
    found
        .map(|(_, elf)| *elf)
        .ok_or_else(|| PyKeyError::new_err(name.to_owned()))
}

#[pyfunction]
pub fn object_bytes(name: &str) -> PyResult<usize> {
    embedded(name).map(<[u8]>::len)
}

thread_local! {
    /// libbpf's warnings since the last error. They hold the verifier's reasons.
    static LOG: RefCell<String> = const { RefCell::new(String::new()) };
}

pub fn capture_libbpf_log() {
    libbpf_rs::set_print(Some((PrintLevel::Warn, |_, line| {
        LOG.with_borrow_mut(|log| log.push_str(&line))
    })));
}

/// An `OSError` with the kernel's errno, whose text is libbpf's log where there is one.
pub fn os_error(error: libbpf_rs::Error) -> PyErr {
    let log = LOG.take();
    let text = format!("{error:#}");
    // libbpf-rs keeps the number only in its message.
    let errno = text
        .rsplit_once("os error ")
        .and_then(|(_, rest)| rest.trim_end_matches(')').parse().ok());
    PyOSError::new_err((errno.unwrap_or(libc::EINVAL), log + &text))
}

/// One of the `NAME.bpf.c` below `bpf/`, loaded into the kernel until this is dropped.
#[pyclass(frozen)]
pub struct Object {
    loaded: libbpf_rs::Object,
    kernel_types: Option<Arc<Excerpt>>,
}

#[pymethods]
impl Object {
    #[staticmethod]
    fn maps_of(
        py: Python<'_>,
        name: &str,
        kernel: &KernelTypes,
        sizes: HashMap<String, u32>,
    ) -> PyResult<Self> {
        let kernel_types = py.detach(|| kernel.excerpt());
        let mut open = open(name, kernel_types.as_deref())?;
        for mut program in open.progs_mut() {
            program.set_autoload(false);
        }
        for mut map in open.maps_mut() {
            if let Some(&entries) = sizes.get(&*map.name().to_string_lossy()) {
                map.set_max_entries(entries).map_err(os_error)?;
            }
        }
        Self::load(py, open, kernel_types)
    }

    #[new]
    #[pyo3(signature = (name, *, share, constants=HashMap::new(), skip=Vec::new()))]
    fn new(
        py: Python<'_>,
        name: &str,
        share: &Object,
        constants: HashMap<String, u64>,
        skip: Vec<String>,
    ) -> PyResult<Self> {
        let mut open = open(name, share.kernel_types.as_deref())?;
        for (constant, value) in &constants {
            set_constant(&mut open, constant, *value)
                .ok_or_else(|| PyKeyError::new_err(constant.clone()))?;
        }
        // SAFETY: this call takes no pointers.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        set_constant(&mut open, "kernel_stack_bytes", page_bytes.max(16 << 10));
        for mut program in open.progs_mut() {
            program.set_autoload(!skip.iter().any(|name| program.name() == name.as_str()));
        }
        for mut map in open.maps_mut() {
            if let Some(shared) = share.find_map(&map.name().to_string_lossy()) {
                map.reuse_fd(shared.as_fd()).map_err(os_error)?;
            }
        }
        Self::load(py, open, share.kernel_types.clone())
    }

    /// The loaded programs, each with its section, such as `tp_btf/sched_switch`.
    fn programs(&self) -> HashMap<String, String> {
        self.loaded
            .progs()
            .filter(|program| program.autoload())
            .map(|program| {
                let (name, section) = (program.name(), program.section());
                (name.display().to_string(), section.display().to_string())
            })
            .collect()
    }

    /// How often the kernel has left out a run of each program. Before 5.12 it does not count.
    fn skipped_runs(&self) -> HashMap<String, u64> {
        let skipped = |program: libbpf_rs::Program| {
            let mut info = libbpf_sys::bpf_prog_info::default();
            let (fd, mut size) = (program.as_fd().as_raw_fd(), size_of_val(&info) as u32);
            // SAFETY: `info` has `size` bytes, and points to nothing. A failure leaves it zeroed.
            unsafe { libbpf_sys::bpf_prog_get_info_by_fd(fd, &mut info, &mut size) };
            (program.name().display().to_string(), info.recursion_misses)
        };
        let loaded = self.loaded.progs().filter(|program| program.autoload());
        loaded.map(skipped).collect()
    }

    fn program_fd(&self, name: &str) -> PyResult<RawFd> {
        Ok(self.find_program(name)?.as_fd().as_raw_fd())
    }

    fn attach(&self, py: Python<'_>, program: &str) -> PyResult<Link> {
        let link = py.detach(|| self.find_program(program)?.attach().map_err(os_error))?;
        Ok(Link(Some(link)))
    }

    /// Runs an iterator over the tasks of these processes, and returns what it wrote.
    fn iterate_over(&self, py: Python<'_>, program: &str, pids: Vec<u32>) -> PyResult<Vec<u8>> {
        let program = self.program_fd(program)?;
        let mut output = Vec::new();
        py.detach(|| {
            pids.into_iter()
                .try_for_each(|pid| iterate(link_to_process(program, pid)?.as_fd(), &mut output))
        })?;
        Ok(output)
    }

    /// Runs a program once, on no event, and gives what it returned.
    fn run(&self, py: Python<'_>, program: &str) -> PyResult<u32> {
        py.detach(|| {
            let output = self.find_program(program)?.test_run(Default::default());
            Ok(output.map_err(os_error)?.return_value)
        })
    }

    fn map(&self, name: &str) -> PyResult<Map> {
        let map = self
            .find_map(name)
            .ok_or_else(|| PyKeyError::new_err(name.to_owned()))?;
        MapHandle::try_from(&map).map(Map).map_err(os_error)
    }
}

impl Object {
    fn load(
        py: Python<'_>,
        open: OpenObject,
        kernel_types: Option<Arc<Excerpt>>,
    ) -> PyResult<Self> {
        let loaded = py.detach(|| open.load()).map_err(os_error)?;
        Ok(Self {
            loaded,
            kernel_types,
        })
    }

    fn find_map(&self, name: &str) -> Option<libbpf_rs::Map<'_>> {
        // Names with a dot are an object's own globals.
        self.loaded
            .maps()
            .find(|map| map.name() == name && !name.contains('.'))
    }

    fn find_program(&self, name: &str) -> PyResult<libbpf_rs::ProgramMut<'_>> {
        self.loaded
            .progs_mut()
            .find(|program| program.name() == name && program.autoload())
            .ok_or_else(|| PyKeyError::new_err(name.to_owned()))
    }
}

fn open(name: &str, kernel_types: Option<&Excerpt>) -> PyResult<OpenObject> {
    let mut builder = ObjectBuilder::default();
    builder.name(name).map_err(os_error)?;
    if let Some(excerpt) = kernel_types {
        builder.btf_custom_path(excerpt.path()).map_err(os_error)?;
    }
    builder.open_memory(embedded(name)?).map_err(os_error)
}

/// Sets a `const volatile` global, which the verifier then treats as a constant.
fn set_constant(open: &mut OpenObject, name: &str, value: u64) -> Option<()> {
    let place = {
        // SAFETY: `open` owns the object and outlives this block.
        let btf = Btf::from_bpf_object(unsafe { open.as_libbpf_object().as_ref() }).ok()??;
        let section: DataSec = btf.type_by_name(".rodata")?;
        section.iter().find(|variable| {
            let found: Option<libbpf_rs::btf::BtfType> = btf.type_by_id(variable.ty);
            found.and_then(|it| it.name()).is_some_and(|it| it == name)
        })?
    };
    let mut rodata = open
        .maps_mut()
        .find(|map| map.name().to_string_lossy().ends_with(".rodata"))?;
    rodata.initial_value_mut()?[place.offset as usize..][..place.size]
        .copy_from_slice(&value.to_le_bytes()[..place.size]);
    Some(())
}

/// An attached program. The kernel detaches it when this is closed, or when the process dies.
#[pyclass]
pub struct Link(Option<libbpf_rs::Link>);

#[pymethods]
impl Link {
    /// Runs an iterator program over all that it iterates, and returns what it wrote.
    fn iterate(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let link = self.0.as_ref().ok_or(PyOSError::new_err("closed link"))?;
        let mut output = Vec::new();
        py.detach(|| iterate(link.as_fd(), &mut output))?;
        Ok(output)
    }

    fn close(&mut self, py: Python<'_>) {
        let link = self.0.take();
        py.detach(|| drop(link));
    }
}
