//! Turns the stack copies that `bpf/lib/stacks.h` sends into named frames.
//!
//! One thread (`reader`) empties the ring and unwinds each copy, a few more (`learner`) read
//! `/proc`, where a stuck target can block them, and the caller of [`Stacks::drain`] looks up the
//! names. So nothing slow stands between the kernel and the unwinder.
//!
//! The ring and `/proc` are both handed in, so that tests can replay recorded ones.

mod binary;
mod cfi;
mod debug_file;
pub mod event;
mod golang;
mod learner;
mod lookalikes;
mod mapped_file;
mod mappings;
mod names;
mod perf_map;
mod process;
mod procfs;
mod reader;
mod signal;
mod stack;
mod symbols;
mod tracker;
mod unwind;

use std::collections::HashMap;
use std::io;
use std::path::Path;

pub use event::ProcessId;
pub use names::{Kind, NamedFrame, NamedStack};
use reader::Reader;
pub use reader::Records;

/// Collects the stacks that are sampled into one ring buffer.
pub struct Stacks {
    reader: Reader,
}

impl Stacks {
    /// `proc` is where the processes' files are: `/proc`, except in tests.
    pub fn start(records: impl Records, proc: &Path) -> io::Result<Self> {
        let reader = Reader::start(records, proc)?;
        Ok(Self { reader })
    }

    /// Takes a record that did not come through the ring, such as the stack of a sleeping thread.
    pub fn add(&self, record: Vec<u8>) {
        self.reader.add(record);
    }

    /// Reads the mappings of a running process in the background.
    pub fn learn(&self, process: ProcessId) {
        self.reader.learn(process);
    }

    /// The weight in nanoseconds of each distinct stack that was sampled since the last call.
    pub fn drain(&self) -> io::Result<HashMap<NamedStack, u64>> {
        Ok(names::sum(&self.reader.drain()?))
    }

    /// Stops the threads. Later drains are empty.
    pub fn close(&self) {
        self.reader.close();
    }
}
