//! Asking the running kernel what it has, so that nothing depends on its version number.

use std::collections::HashMap;
use std::ffi::OsStr;

use libbpf_rs::Btf;
use libbpf_rs::btf::BtfType;
use libbpf_rs::btf::types::{Composite, Enum, Struct, Typedef};
use pyo3::prelude::*;

use crate::object::os_error;

#[pyclass(unsendable)]
pub struct KernelTypes(Btf<'static>);

#[pymethods]
impl KernelTypes {
    #[new]
    fn new() -> PyResult<Self> {
        Btf::from_path("/sys/kernel/btf/vmlinux")
            .map(Self)
            .map_err(os_error)
    }

    fn has_tracepoint(&self, name: &str) -> bool {
        let typedef: Option<Typedef> = self.0.type_by_name(&format!("btf_trace_{name}"));
        typedef.is_some()
    }

    fn has_field(&self, structure: &str, field: &str) -> bool {
        let found: Option<Struct> = self.0.type_by_name(structure);
        found.is_some_and(|found| self.holds(*found, field.as_ref()))
    }

    /// Empty if the kernel has no such enum.
    fn enum_values(&self, name: &str) -> HashMap<String, i64> {
        let found: Option<Enum> = self.0.type_by_name(name);
        let members = found.iter().flat_map(Enum::iter);
        members
            .filter_map(|member| Some((member.name?.display().to_string(), member.value)))
            .collect()
    }
}

impl KernelTypes {
    /// Looks inside anonymous structs and unions too, as C does.
    fn holds(&self, outer: BtfType<'_>, field: &OsStr) -> bool {
        Composite::try_from(outer).is_ok_and(|outer| {
            outer.iter().any(|member| match member.name {
                Some(name) if !name.is_empty() => name == field,
                _ => (self.0.type_by_id(member.ty)).is_some_and(|inner| self.holds(inner, field)),
            })
        })
    }
}
