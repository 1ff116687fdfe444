//! A `SharedFunctionInfo`'s name, file and lines.

use std::sync::Arc;

use super::heap::{Heap, untagged};
use crate::names::{Kind, NamedFrame};
use crate::runtimes::cache::Cache;

/// With this many variables, a scope keeps their names in one table and not in a slot each.
const MAX_INLINE_NAMES: i64 = 75;
const DEBUG_INFO_SCRIPT: i64 = 24;

struct Script {
    file: Arc<str>,
    line_ends: Box<[u32]>,
}

pub struct Function {
    name: Arc<str>,
    /// None if it is built in.
    script: Option<Arc<Script>>,
    name_field: u64,
}

impl Function {
    /// `position` counts characters from the start of the script.
    pub fn frame(&self, position: Option<u32>) -> NamedFrame {
        let frame = NamedFrame::new(self.name.clone(), Kind::JavaScript);
        let Some(script) = &self.script else {
            return frame;
        };
        let known = position.filter(|_| !script.line_ends.is_empty());
        let line = known.map_or(0, |at| {
            script.line_ends.partition_point(|&end| end < at) + 1
        });
        frame.at(Some(script.file.clone()), line as u32)
    }

    pub fn is_built_in(&self) -> bool {
        self.script.is_none()
    }
}

#[derive(Default)]
pub struct Functions {
    known: Cache<(u32, u64), Arc<Function>>,
    scripts: Cache<(u32, [u64; 3]), Arc<Script>>,
}

impl Functions {
    pub fn get(&self, shared: u64, heap: Heap<'_>) -> Option<Arc<Function>> {
        let at = untagged(shared);
        let holds = |it: &Arc<Function>| {
            heap.memory
                .still_has(at, heap.layout.shared_name, it.name_field)
        };
        self.known.get_if((heap.pid, at), heap.memory, holds, || {
            let shared = heap.if_type(shared, heap.layout.shared_type)?;
            let name_field = heap.field(shared, heap.layout.shared_name)?;
            let name = heap
                .name(name_field)
                .or_else(|| name_in_scope(name_field, heap));
            Some(Arc::new(Function {
                name: name.as_deref().unwrap_or("<anonymous>").into(),
                script: self.script(shared, heap),
                name_field,
            }))
        })
    }

    fn script(&self, shared: u64, heap: Heap<'_>) -> Option<Arc<Script>> {
        let layout = heap.layout;
        let mut script = heap.field(shared, layout.shared_script)?;
        if heap.type_of(script)? == layout.debug_info_type {
            script = heap.field(script, DEBUG_INFO_SCRIPT)?;
        }
        let script = heap.if_type(script, layout.script_type)?;
        let (name, source) = (
            heap.field(script, layout.script_name)?,
            heap.field(script, layout.script_source)?,
        );
        self.scripts
            .get((heap.pid, [script, name, source]), heap.memory, || {
                let name = heap.name(name).unwrap_or_else(|| "<anonymous>".into());
                let ends = heap
                    .line_ends(source)
                    .map(|ends| [ends, vec![u32::MAX]].concat());
                Some(Arc::new(Script {
                    file: name.trim_start_matches("file://").into(),
                    line_ends: ends.unwrap_or_default().into(),
                }))
            })
    }
}

/// After a compiled function's variables come its name, a number, and the name inferred for it.
fn name_in_scope(scope: u64, heap: Heap<'_>) -> Option<String> {
    let scope = heap.if_type(scope, heap.layout.scope_type)?;
    let variables = i64::from(heap.integer(scope, heap.layout.scope_local_count)?);
    let names = if variables < MAX_INLINE_NAMES {
        variables
    } else {
        1
    };
    let at = heap.layout.scope_variables + 8 * (names + variables);
    heap.integer(scope, at + 8)?;
    [at, at + 16]
        .into_iter()
        .find_map(|at| heap.name(heap.field(scope, at)?))
}
