//! V8, as Node has it. Every frame has a frame pointer, with the function at a fixed place below.
//!
//! The collector moves and frees closures within milliseconds, so the kernel follows each to its
//! `SharedFunctionInfo`, which stays put. That counts only if the frame's code agrees with it.

mod code;
mod functions;
mod heap;
mod maglev;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::cache::Cache;
use super::memory::Memory;
use super::recipe::{Recipe, RowRecipe, Start};
use super::{Detected, Library, Runtime, Sampled, nameless};
use crate::event::{Registers, Sample};
use crate::names::{Kind, NamedFrame};
use crate::stack::{Frame, Stack};
use crate::unwind::ADDRESS_MASK;
use code::Compiled;
use functions::Functions;
use heap::{Heap, Layout, small_integer, untagged};

// Offsets from a frame pointer.
const CONTEXT: i64 = -8;
const FUNCTION: i64 = -16;
const BYTECODE: i64 = -32;
const BYTECODE_OFFSET: i64 = -40;
/// In a `SharedFunctionInfo`: its bytecode, or baseline code.
const SHARED_CODE: i64 = 8;
// The words of a frame's row.
const ROW_LINK: usize = 1;
const ROW_FUNCTION: usize = 2;
const ROW_SHARED: usize = 3;

const SEARCH_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// What is known of one address in generated code.
struct Site {
    code: u64,
    data: u64,
    compiled: Compiled,
}

struct V8 {
    library: Library,
    layout: Layout,
    functions: Functions,
    /// Or when it turned out to be no function's, such as a regular expression's.
    sites: Cache<(u32, u64), Result<Arc<Site>, Instant>>,
    /// By a function, its bytecode, and an offset in that.
    positions: Cache<(u32, [u64; 3]), Option<u32>>,
}

pub fn detect(library: &Library, memory: &Memory) -> Option<Detected> {
    let version = library.symbol("_ZN2v88internal7Version6major_E");
    let version = version.map_or(Some(0), |at| memory.get(at, 0))?;
    let v8 = Layout::read(library, version, memory).map(|layout| V8 {
        library: library.clone(),
        layout,
        functions: Functions::default(),
        sites: Cache::default(),
        positions: Cache::default(),
    });
    Some(Detected::new(format!("Node (V8 {version})"), v8))
}

impl Runtime for V8 {
    fn recipe(&self, _: u64, _: &Memory) -> Option<Recipe> {
        let of_frame = [
            (ROW_LINK, 0, 0),
            (ROW_FUNCTION, 0, FUNCTION),
            (ROW_SHARED, ROW_FUNCTION, self.layout.function_shared),
        ];
        let of_frame = RowRecipe::new(ROW_LINK, &of_frame);
        Some(Recipe::new(
            Start::FramePointer,
            &[],
            RowRecipe::new(0, &[]),
            of_frame,
        ))
    }

    fn name(&self, sampled: &Sampled<'_>, memory: &Memory) -> Option<Stack> {
        let (native, sample) = (sampled.native, &sampled.sample);
        let heap = Heap {
            layout: &self.layout,
            memory,
            pid: sample.header.process.pid,
        };
        let copied: HashMap<_, _> = sampled
            .rows
            .iter()
            .skip(1)
            .map(|row| (row[0], row[ROW_SHARED]))
            .collect();
        let (mut frames, mut named, mut unnamed) = (Vec::new(), 0, 0);
        for (at, (frame, registers)) in native.frames.iter().zip(&native.registers).enumerate() {
            let is_generated = matches!(frame, Frame::Anonymous { .. } | Frame::Unmapped { .. });
            // A stub that makes no frame has its caller's frame pointer.
            let has_frame = native
                .registers
                .get(at + 1)
                .is_none_or(|it| it.fp != registers.fp);
            let is_v8s = is_generated || self.is_builtin(frame);
            let has_context = slot(sample, registers, CONTEXT).is_some_and(|it| it & 1 == 1);
            if is_v8s && has_frame && has_context {
                // The address that a call returns to belongs to what follows the call.
                let address = (registers.ip & ADDRESS_MASK).wrapping_sub((at > 0).into());
                let address = is_generated.then_some(address);
                let found =
                    self.frames(sample, registers, address, copied.get(&registers.fp), heap);
                *(if found.is_some() {
                    &mut named
                } else {
                    &mut unnamed
                }) += 1;
                let found = found.unwrap_or_else(|| vec![nameless(Kind::JavaScript)]);
                frames.extend(found.into_iter().map(Frame::Named));
            } else if !is_v8s || is_generated && has_frame || named + unnamed == 0 && !is_generated
            {
                frames.push(frame.clone());
            }
        }
        (named > 0 || unnamed == 0).then(|| Stack {
            frames,
            ..native.clone()
        })
    }
}

impl V8 {
    /// They are in V8's own binary, but were not made by a C++ compiler.
    fn is_builtin(&self, frame: &Frame) -> bool {
        let binary = &self.library.binary;
        frame.is_in(binary) && binary.function(frame.address()).is_none()
    }

    /// From the innermost. `address` is given for generated code.
    fn frames(
        &self,
        sample: &Sample<'_>,
        registers: &Registers,
        address: Option<u64>,
        copied: Option<&u64>,
        heap: Heap<'_>,
    ) -> Option<Vec<NamedFrame>> {
        let slot = |offset| slot(sample, registers, offset);
        let shared = copied
            .copied()
            .or_else(|| heap.field(slot(FUNCTION)?, self.layout.function_shared));
        let frame = |shared, position| Some(self.functions.get(shared, heap)?.frame(position));
        let site = address.and_then(|it| self.site(it, heap));
        match site.as_ref().map(|it| &it.compiled) {
            // In a prologue, the code is the callee's and the frame is still the caller's.
            Some(Compiled::Optimised(calls))
                if copied.is_none_or(|&it| it == calls[calls.len() - 1].0) =>
            {
                let frames = calls.iter().zip(1..).map(|(&(shared, position), depth)| {
                    let inlined = depth < calls.len();
                    Some(NamedFrame {
                        inlined,
                        ..frame(shared, position)?
                    })
                });
                return frames.collect();
            }
            Some(&Compiled::Baseline(bytecode, position)) if self.runs(shared?, bytecode, heap) => {
                return Some(vec![frame(shared?, position)?]);
            }
            _ => {}
        }
        let shared = shared?;
        let interpreted = || {
            let (bytecode, offset) = (slot(BYTECODE)?, small_integer(slot(BYTECODE_OFFSET)?)?);
            // It counts from the tagged pointer.
            let offset = (i64::from(offset) + 1 - self.layout.bytecodes).max(0) as u64;
            self.positions
                .get((heap.pid, [shared, bytecode, offset]), heap.memory, || {
                    self.runs(shared, bytecode, heap)
                        .then(|| code::in_bytecode(bytecode, offset, heap))
                })
        };
        let position = address.is_none().then(interpreted).flatten();
        let function = self.functions.get(shared, heap)?;
        let is_sure = copied.is_some() || position.is_some() || function.is_built_in();
        is_sure.then(|| vec![function.frame(position.flatten())])
    }

    /// Is this the function's bytecode?
    fn runs(&self, shared: u64, bytecode: u64, heap: Heap<'_>) -> bool {
        heap.field(shared, SHARED_CODE).is_some_and(|its| {
            its == bytecode || heap.field(its, self.layout.code_data) == Some(bytecode)
        })
    }

    fn site(&self, address: u64, heap: Heap<'_>) -> Option<Arc<Site>> {
        let data_at = self.layout.code_data;
        let holds = |it: &Result<Arc<Site>, Instant>| match it {
            Ok(site) => heap
                .memory
                .still_has(untagged(site.code), data_at, site.data),
            Err(failed) => failed.elapsed() < SEARCH_AGAIN_AFTER,
        };
        let read = || {
            let code = code::code_at(address, heap)?;
            Some(Arc::new(Site {
                code,
                data: heap.field(code, data_at)?,
                compiled: code::in_code(code, address, heap)?,
            }))
        };
        let key = (heap.pid, address);
        self.sites
            .get_if(key, heap.memory, holds, || {
                Some(read().ok_or_else(Instant::now))
            })?
            .ok()
    }
}

fn slot(sample: &Sample<'_>, registers: &Registers, offset: i64) -> Option<u64> {
    sample.word(
        registers
            .fp
            .checked_add_signed(offset)
            .filter(|&it| it >= registers.sp)?,
    )
}
