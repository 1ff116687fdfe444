//! Asking the running kernel what it has, so that nothing depends on its version number.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::sync::{Arc, LazyLock};

use libbpf_rs::Btf;
use libbpf_rs::btf::types::{Composite, Enum, FuncProto, Struct, Typedef};
use libbpf_rs::btf::{BtfType, ReferencesType};
use pyo3::prelude::*;

use crate::btf_excerpt::Excerpt;

struct Parsed {
    whole: Option<Btf<'static>>,
    excerpt: Option<Arc<Excerpt>>,
}

fn parse() -> Parsed {
    let whole = Btf::from_vmlinux().ok();
    let excerpt = whole.as_ref().and_then(Excerpt::of).map(Arc::new);
    Parsed { whole, excerpt }
}

// SAFETY: this owns the parsed BTF, which nothing changes afterwards.
unsafe impl Send for Parsed {}
unsafe impl Sync for Parsed {}

/// A kernel whose BTF cannot be read has no types. Loading a program then gives the reason.
#[pyclass(frozen)]
pub struct KernelTypes(Arc<LazyLock<Parsed>>);

#[pymethods]
impl KernelTypes {
    /// Parsing takes as long as loading an object, so it goes on beside the caller.
    #[new]
    fn new() -> Self {
        let types = Arc::new(LazyLock::new(parse as fn() -> Parsed));
        let early = Arc::clone(&types);
        let _ = std::thread::Builder::new().spawn(move || _ = LazyLock::force(&early));
        Self(types)
    }

    fn has_tracepoint(&self, py: Python<'_>, name: &str) -> bool {
        py.detach(|| self.find::<Typedef>(&format!("btf_trace_{name}")).is_some())
    }

    /// 0 if the kernel has no such tracepoint.
    fn tracepoint_arguments(&self, name: &str) -> usize {
        let typedef: Option<Typedef> = self.find(&format!("btf_trace_{name}"));
        let pointer = typedef.and_then(|it| it.referenced_type().next_type());
        let function = pointer.and_then(|it| FuncProto::try_from(it).ok());
        // The first is the tracepoint's own.
        function.map_or(0, |it| it.len().saturating_sub(1))
    }

    fn has_field(&self, structure: &str, field: &str) -> bool {
        let found: Option<Struct> = self.find(structure);
        found.is_some_and(|found| self.holds(*found, field.as_ref()))
    }

    /// Empty if the kernel has no such enum.
    fn enum_values(&self, name: &str) -> HashMap<String, i64> {
        let found: Option<Enum> = self.find(name);
        let members = found.iter().flat_map(Enum::iter);
        members
            .filter_map(|member| Some((member.name?.display().to_string(), member.value)))
            .collect()
    }
}

impl KernelTypes {
    pub fn excerpt(&self) -> Option<Arc<Excerpt>> {
        self.0.excerpt.clone()
    }

    fn btf(&self) -> Option<&Btf<'static>> {
        self.0.whole.as_ref()
    }

    fn find<'a, Kind: TryFrom<BtfType<'a>>>(&'a self, name: &str) -> Option<Kind> {
        self.btf()?.type_by_name(name)
    }

    /// Looks inside anonymous structs and unions too, as C does.
    fn holds(&self, outer: BtfType<'_>, field: &OsStr) -> bool {
        Composite::try_from(outer).is_ok_and(|outer| {
            outer.iter().any(|member| match member.name {
                Some(name) if !name.is_empty() => name == field,
                _ => self
                    .btf()
                    .and_then(|btf| btf.type_by_id(member.ty))
                    .is_some_and(|inner| self.holds(inner, field)),
            })
        })
    }
}
