//! The enums and structs that our own BPF programs declare, so that Python repeats none of them.

use std::collections::HashMap;

use libbpf_rs::btf::types::{Array, Enum, MemberAttr, Struct};
use libbpf_rs::btf::{BtfType, HasSize, TypeId};
use libbpf_rs::{AsRawLibbpf, Btf, ObjectBuilder};
use pyo3::prelude::*;

use crate::object::{embedded, os_error};

type Enums = HashMap<String, Vec<(String, i64)>>;
/// Offset, the size of one element, and how many elements there are.
type Field = (usize, usize, usize);
/// Each struct's size, and its fields by their paths, such as `process.pid`.
type Structs = HashMap<String, (usize, HashMap<String, Field>)>;

/// Reads the object's own BTF, which needs no kernel.
#[pyfunction]
pub fn declarations(name: &str) -> PyResult<(Enums, Structs)> {
    let open = ObjectBuilder::default()
        .open_memory(embedded(name)?)
        .map_err(os_error)?;
    // SAFETY: `open` owns the object and outlives `btf`.
    let btf = Btf::from_bpf_object(unsafe { open.as_libbpf_object().as_ref() });
    let btf = btf
        .map_err(os_error)?
        .expect("objects are compiled with -g");

    let enums = btf.type_by_kind::<Enum>().filter_map(|found| {
        let members = found
            .iter()
            .filter_map(|member| Some((member.name?.display().to_string(), member.value)));
        Some((found.name()?.display().to_string(), members.collect()))
    });
    let structs = btf.type_by_kind::<Struct>().filter_map(|found| {
        let mut fields = HashMap::new();
        add_fields(&btf, &found, "", 0, &mut fields);
        Some((found.name()?.display().to_string(), (found.size(), fields)))
    });
    Ok((enums.collect(), structs.collect()))
}

fn add_fields(btf: &Btf, of: &Struct, prefix: &str, base: usize, to: &mut HashMap<String, Field>) {
    for member in of.iter() {
        let (Some(name), MemberAttr::Normal { offset }) = (member.name, member.attr) else {
            continue;
        };
        let (path, offset) = (
            format!("{prefix}{}", name.display()),
            base + offset as usize / 8,
        );
        let kind = btf.type_by_id::<BtfType>(member.ty).expect("BTF is whole");
        let kind = kind.skip_mods_and_typedefs();
        if let Ok(inner) = Struct::try_from(kind) {
            add_fields(btf, &inner, &format!("{path}."), offset, to);
            continue;
        }
        let (mut element, mut count) = (kind, 1);
        while let Ok(array) = Array::try_from(element) {
            count *= array.capacity();
            element = array.contained_type().skip_mods_and_typedefs();
        }
        to.insert(path, (offset, size_of_type(btf, element.type_id()), count));
    }
}

fn size_of_type(btf: &Btf, id: TypeId) -> usize {
    // SAFETY: the pointer is valid for as long as `btf` is.
    unsafe { libbpf_sys::btf__resolve_size(btf.as_libbpf_object().as_ptr(), id.into()) as usize }
}
