//! The frames of languages whose functions are not in a file's symbol table.
//!
//! Each runtime is a folder with a `detect`, which gives a [`Runtime`]. All of it runs on threads
//! that may block, since it reads the target's memory. What makes no sense there gives no name.

mod cache;
pub mod gaps;
mod hotspot;
mod layouts;
pub mod memory;
mod php;
mod python;
pub mod queue;
pub mod recipe;
mod ruby;
mod splice;
mod v8;

use std::cell::RefCell;
use std::sync::Arc;

use crate::binary::Binary;
use crate::cfi::RuleCache;
use crate::event::Sample;
use crate::mappings::Mappings;
use crate::names::{Kind, NamedFrame};
use crate::stack::{Frame, Stack};
use memory::Memory;
use recipe::{Recipe, Row};

// For the runtimes that walk a sample again, through their own code.
thread_local!(static RULES: RefCell<RuleCache> = RefCell::new(RuleCache::new()));

type Detect = fn(&Library, &Memory) -> Option<Detected>;

/// Each with a symbol that only its own binary exports.
const RUNTIMES: &[(&str, Detect, Kind)] = &[
    ("executor_globals", php::detect, Kind::Php),
    ("executor_globals_id", php::detect, Kind::Php),
    ("_PyRuntime", python::detect, Kind::Python),
    ("gHotSpotVMStructs", hotspot::detect, Kind::Java),
    ("v8dbg_off_fp_function", v8::detect, Kind::JavaScript),
    ("ruby_api_version", ruby::detect, Kind::Ruby),
];

/// A thread's ID as its process sees it, the lock that it waits for, and its holder's ID.
pub type Blocked = (u32, u64, u32);

pub trait Runtime: Send + Sync {
    /// What the kernel must copy at the moment of an event. A thread of the process may show that.
    fn recipe(&self, _thread_pointer: u64, _memory: &Memory) -> Option<Recipe> {
        None
    }

    /// Threads that wait for one another's locks, of a kind that only the runtime knows.
    fn deadlocked(&self, _memory: &Memory) -> Vec<Blocked> {
        Vec::new()
    }

    /// The stack with the language's frames in it, or None if they make no sense.
    fn name(&self, sampled: &Sampled<'_>, memory: &Memory) -> Option<Stack>;
}

pub struct Sampled<'a> {
    pub sample: Sample<'a>,
    pub mappings: &'a Mappings,
    pub native: &'a Stack,
    /// What the recipe gave: the thread's row, and then its frames'.
    pub rows: &'a [Row],
}

pub struct Detected {
    /// Such as `PHP 8.2`.
    pub name: String,
    /// None for a version or a build that we cannot read.
    pub runtime: Option<Box<dyn Runtime>>,
}

impl Detected {
    fn new(name: String, runtime: Option<impl Runtime + 'static>) -> Self {
        let runtime = runtime.map(|it| Box::new(it) as _);
        Self { name, runtime }
    }
}

/// A runtime's binary, as one process has it loaded.
#[derive(Clone)]
pub struct Library {
    pub binary: Arc<Binary>,
    /// What to add to an address in the file.
    pub bias: u64,
}

impl Library {
    pub fn symbol(&self, name: &str) -> Option<u64> {
        Some(self.binary.export(name)?.wrapping_add(self.bias))
    }

    pub fn language(&self) -> Option<Kind> {
        Some(RUNTIMES[self.binary.runtime?].2)
    }

    /// None if it is not loaded far enough to tell.
    pub fn detect(&self, memory: &Memory) -> Option<Detected> {
        RUNTIMES[self.binary.runtime?].1(self, memory)
    }
}

/// Which of the runtimes is in a binary that exports such names.
pub fn recognise(exports: impl Fn(&str) -> bool) -> Option<usize> {
    RUNTIMES.iter().position(|(symbol, ..)| exports(symbol))
}

/// Stands for a function whose name was gone before it could be read.
fn nameless(language: Kind) -> NamedFrame {
    NamedFrame::new(format!("[{}]", language.as_str()), Kind::Marker)
}

/// Says that the runtime is collecting garbage, which no symbol of a stripped one would show. Any
/// thread sees that, but the others are then outside the runtime, without its lock.
fn mark_collecting(stack: &mut Stack, library: &Library) {
    if stack
        .frames
        .first()
        .is_some_and(|it| it.is_in(&library.binary))
    {
        let marker = NamedFrame::new("[garbage collection]", Kind::Marker);
        stack.frames.insert(0, Frame::Named(marker));
    }
}
