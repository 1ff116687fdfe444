//! Gives frames their names, and sums the stacks that then read alike.

use std::collections::HashMap;
use std::sync::Arc;

use crate::binary::Binary;
use crate::event::ProcessId;
use crate::stack::{Frame, Stack};
use crate::symbols::{self, Names, unnamed};

/// Of one binary. Past this the names are forgotten, and looked up again as needed.
const MAX_REMEMBERED_NAMES: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Code in a file, with or without a symbol.
    Native,
    /// Generated code that a perf map names.
    Jit,
    /// No function: `[jit]`, `[exec]` or `[unknown]`.
    Marker,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Jit => "jit",
            Self::Marker => "marker",
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct NamedFrame {
    pub name: Arc<str>,
    pub kind: Kind,
    /// The source file, if it is known.
    pub file: Option<Arc<str>>,
    /// 0 if it is not known.
    pub line: u32,
    pub inlined: bool,
}

impl NamedFrame {
    fn new(name: impl Into<Arc<str>>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
            file: None,
            line: 0,
            inlined: false,
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
pub struct NamedStack {
    pub process: ProcessId,
    pub probe: u32,
    pub label: u64,
    /// Root first.
    pub frames: Vec<NamedFrame>,
    pub whole: bool,
}

/// The weight of each distinct stack, in nanoseconds.
pub fn sum(stacks: &[Stack]) -> HashMap<NamedStack, u64> {
    let (mut in_files, mut in_perf_maps) = (HashMap::new(), HashMap::new());
    for stack in stacks {
        for frame in &stack.frames {
            let wanted = match (frame, &stack.perf_map) {
                (Frame::Elf { binary, .. }, _) => wanted_from(&mut in_files, binary),
                (_, Some(perf_map)) => wanted_from(&mut in_perf_maps, perf_map),
                (_, None) => continue,
            };
            wanted.insert(frame.address(), None);
        }
    }
    in_files
        .values_mut()
        .for_each(|(binary, wanted)| name_in_binary(binary, wanted));
    in_perf_maps
        .values_mut()
        .for_each(|(perf_map, wanted)| perf_map.name(wanted));

    let mut weights = HashMap::new();
    for stack in stacks {
        let mut whole = stack.whole;
        let frames = stack.frames.iter().rev().map(|frame| {
            let (names, kind) = match (frame, &stack.perf_map) {
                (Frame::Elf { binary, .. }, _) => (&in_files[&Arc::as_ptr(binary)].1, Kind::Native),
                (_, Some(perf_map)) => (&in_perf_maps[&Arc::as_ptr(perf_map)].1, Kind::Jit),
                (_, None) => return placeholder(frame),
            };
            let Some(name) = names[&frame.address()].clone() else {
                return placeholder(frame);
            };
            // Some C libraries cannot be unwound, but above main there is nothing to miss.
            whole |= kind == Kind::Native && &*name == "main";
            NamedFrame::new(name, kind)
        });
        let (frames, header) = (frames.collect(), &stack.header);
        let (process, probe, label) = (header.process, header.probe, header.label);
        *weights
            .entry(NamedStack {
                process,
                probe,
                label,
                frames,
                whole,
            })
            .or_default() += header.weight_ns;
    }
    weights
}

fn wanted_from<'a, 's, T>(
    sources: &'a mut HashMap<*const T, (&'s T, Names)>,
    source: &'s Arc<T>,
) -> &'a mut Names {
    &mut sources
        .entry(Arc::as_ptr(source))
        .or_insert((source, Names::new()))
        .1
}

fn placeholder(frame: &Frame) -> NamedFrame {
    match frame {
        Frame::Elf { binary, address } => {
            NamedFrame::new(file_and_offset(binary, *address), Kind::Native)
        }
        Frame::Opaque { file, offset, .. } => {
            NamedFrame::new(format!("{file}+{offset:#x}"), Kind::Native)
        }
        Frame::Anonymous { .. } => NamedFrame::new("[jit]", Kind::Marker),
        Frame::Unmapped { .. } => NamedFrame::new("[unknown]", Kind::Marker),
        Frame::Exec => NamedFrame::new("[exec]", Kind::Marker),
    }
}

fn file_and_offset(binary: &Binary, address: u64) -> Arc<str> {
    format!(
        "{}+{:#x}",
        binary.name,
        binary.offset_of(address).unwrap_or(address)
    )
    .into()
}

fn name_in_binary(binary: &Binary, wanted: &mut Names) {
    let mut remembered = binary.names.lock().unwrap();
    for (address, name) in wanted.iter_mut() {
        *name = remembered.get(address).cloned();
    }
    if let Some(go) = binary.go.as_ref().filter(|_| binary.file.is_intact()) {
        for (&address, name) in unnamed(wanted) {
            *name = go
                .function(address)
                .map(|it| String::from_utf8_lossy(it.name).into());
        }
    }
    for file in binary.debug_file.iter().chain([&*binary.file]) {
        if unnamed(wanted).next().is_some() && file.is_intact() {
            symbols::name(file, wanted, &|address| binary.starts_function(address));
        }
        file.release_pages();
    }
    if remembered.len() > MAX_REMEMBERED_NAMES {
        remembered.clear();
    }
    for (&address, name) in wanted {
        let name = name.get_or_insert_with(|| file_and_offset(binary, address));
        remembered.insert(address, name.clone());
    }
}
