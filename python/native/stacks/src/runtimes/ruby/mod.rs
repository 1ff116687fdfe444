//! Ruby. A thread-local variable points to an execution context, which has an array of frames.

mod jit;
mod lines;
mod objects;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::cache::Cache;
use super::layouts::{Column, layout};
use super::memory::Memory;
use super::recipe::{ROW_WORDS, Recipe, Row, RowRecipe, Start};
use super::splice::Interpreted;
use super::{Detected, Library, Runtime, Sampled, gaps, mark_collecting, nameless};
use crate::names::{Kind, NamedFrame};
use crate::stack::Stack;
use crate::unwind::IS_ARM64;
use objects::Objects;

layout! { Layout:
    context_frame context_tag context_thread thread_context thread_vm frame_size frame_pc frame_code
    frame_variables code_body body_size body_start body_path body_label body_base_label body_lines
    body_line_count body_line_index body_method line_size entry_method entry_owner method_id
    class_name class_attached singleton_flag last_operator
}

// The words of a thread's row.
const INNERMOST: usize = 1;
/// On the native stack, where the loop was last entered.
const TAG: usize = 2;
const THREAD: usize = 3;
const VM: usize = 4;
const HEAP: usize = 5;
const HEAP_FLAGS: usize = 6;
// The words of a frame's row.
const PC: usize = 1;
const CODE: usize = 2;
const BODY: usize = 3;
const LABEL: usize = 4;
const VARIABLES: usize = 5;
/// The method's entry, or something that holds it as the next word says.
const ENTRY: usize = 6;
const HELD_ENTRY: usize = 7;
const FLAGS: usize = ROW_WORDS - 1;

const TYPE: u64 = 0x7fff_0001;
const METHOD: u64 = 0x1111_0001;
const C_FUNCTION: u64 = 0x5555_0001;
const BLOCK: u64 = 0x2222_0001;
const DUMMY: u64 = 0x7999_0001;
const FINISH: u64 = 0x20;

/// From this version on, a stack trace says `Report#total` and not `total`.
const NAMES_CLASSES: [i32; 2] = [3, 4];
const THREAD_LOCAL_BYTES: i64 = 4096;

struct Code {
    frame: NamedFrame,
    /// The method's own name, which ends a block's, and its code.
    base_label: String,
    method: u64,
}

/// `Class#`, and a C function's name.
type Entry = (Arc<str>, Option<Arc<str>>);

/// Where the flag is that says that the collector runs.
struct Collecting {
    vm_heap: i64,
    heap_flags: i64,
    bit: u8,
}

struct Ruby {
    library: Library,
    version: [i32; 2],
    layout: Layout,
    collecting: Option<Collecting>,
    recipe: OnceLock<Recipe>,
    symbols: OnceLock<Option<u64>>,
    codes: Cache<[u64; 4], Arc<Code>>,
    /// By a process, a method's entry and the word that it holds.
    entries: Cache<(u32, u64, u64), Entry>,
}

pub fn detect(library: &Library, memory: &Memory) -> Option<Detected> {
    let version: [i32; 2] = memory.get(library.symbol("ruby_api_version")?, 0)?;
    let name = format!("{}.{}", version[0], version[1]);
    let column = Column::of(include_str!("layouts.txt"), &name);
    let ruby = Layout::read(|field| column.as_ref()?.get(field, &|_| None)).map(|layout| Ruby {
        library: library.clone(),
        version,
        layout,
        collecting: find_collecting(library, memory),
        recipe: OnceLock::new(),
        symbols: OnceLock::new(),
        codes: Cache::default(),
        entries: Cache::default(),
    });
    Some(Detected::new(format!("Ruby {name}"), ruby))
}

/// These offsets change with how Ruby was built, so they are taken from its own x86 code.
fn find_collecting(library: &Library, memory: &Memory) -> Option<Collecting> {
    let code: [u8; 48] = memory.get(library.symbol("rb_during_gc")?, 0)?;
    code.windows(14).find_map(|it| match *it {
        // mov rax, [rax + heap]; movzx eax, byte [rax + flags]; shr al, bit
        [
            0x48,
            0x8b,
            0x80,
            low,
            high,
            0,
            0,
            0x0f,
            0xb6,
            0x40,
            flags,
            0xc0,
            0xe8,
            bit @ 0..8,
        ] => Some(Collecting {
            vm_heap: u16::from_le_bytes([low, high]).into(),
            heap_flags: flags.into(),
            bit,
        }),
        _ => None,
    })
}

impl Runtime for Ruby {
    fn recipe(&self, thread_pointer: u64, memory: &Memory) -> Option<Recipe> {
        if self.recipe.get().is_none() {
            let offset = self.find_context(thread_pointer, memory)?;
            let _ = self.recipe.set(self.recipe_from(offset));
        }
        self.recipe.get().copied()
    }

    fn name(&self, sampled: &Sampled<'_>, memory: &Memory) -> Option<Stack> {
        let Some((thread, rows)) = sampled.rows.split_first() else {
            // A thread that runs Ruby has a context, so its frames were there but not copied.
            let has_context =
                |it: &Recipe| it.thread_state(&sampled.sample.header, memory).is_some();
            return Some(match self.recipe.get().is_none_or(has_context) {
                true => gaps::unread(sampled.native, sampled.mappings),
                false => sampled.native.clone(),
            });
        };
        let objects = Objects {
            memory,
            version: self.version,
        };
        let pid = sampled.sample.header.process.pid;
        // A block is named after its method, whose frame is further out.
        let (mut named, mut classes) = (Vec::new(), HashMap::new());
        for row in rows.iter().rev() {
            let kind = row[FLAGS] & TYPE;
            let entry = || self.entry(pid, row, objects);
            let frame = match kind {
                _ if kind & 1 == 0 => return None,
                C_FUNCTION => entry().and_then(|(class, name)| {
                    Some(NamedFrame::new(format!("{class}{}", name?), Kind::Ruby))
                }),
                // Compiled code need not have stored its place yet.
                _ if kind == DUMMY || row[PC] == 0 && !matches!(kind, METHOD | BLOCK) => continue,
                _ => self.code(row, objects).map(|code| {
                    if kind == METHOD && self.version >= NAMES_CLASSES {
                        classes.extend(entry().map(|(class, _)| (row[CODE], class)));
                    }
                    let mut frame = code.frame.clone();
                    if let Some((class, before)) = classes
                        .get(&code.method)
                        .zip(frame.name.strip_suffix(&code.base_label))
                    {
                        frame.name = format!("{before}{class}{}", code.base_label).into();
                    }
                    frame
                }),
            };
            named.push(frame.unwrap_or_else(|| nameless(Kind::Ruby)));
        }
        let mut frames = Interpreted::default();
        named.into_iter().rev().for_each(|it| frames.push(it));
        frames.loop_marks.push(thread[TAG]);
        let through_jit = jit::unwind(sampled, &self.library, memory);
        frames
            .loop_marks
            .extend(through_jit.as_ref().and_then(jit::entered_from));
        let native = through_jit.as_ref().unwrap_or(sampled.native);
        let mut stack = frames.splice(native, &self.library, None);
        if through_jit.is_some() {
            stack.frames.retain(|it| !jit::is_generated(it));
        }
        stack.is_too_deep = !self.recipe.get()?.is_whole(rows);
        if self
            .collecting
            .as_ref()
            .is_some_and(|it| thread[HEAP_FLAGS] >> it.bit & 1 == 1)
        {
            mark_collecting(&mut stack, &self.library);
        }
        Some(stack)
    }
}

impl Ruby {
    /// The variable is not exported. It is the one that points to a context whose thread has it.
    fn find_context(&self, thread_pointer: u64, memory: &Memory) -> Option<i64> {
        let offsets = (1..THREAD_LOCAL_BYTES / 8).map(|it| if IS_ARM64 { 8 * it } else { -8 * it });
        offsets.into_iter().find(|&offset| {
            let leads_back = || {
                let context = memory.pointer(thread_pointer, offset)?;
                let thread = memory.pointer(context, self.layout.context_thread)?;
                let stack: [u64; 2] = memory.get(context, 0)?;
                let depth = memory
                    .word(context, self.layout.context_frame)?
                    .checked_sub(stack[0])?;
                Some(
                    memory.word(thread, self.layout.thread_context)? == context
                        && depth / 8 < stack[1],
                )
            };
            leads_back() == Some(true)
        })
    }

    fn recipe_from(&self, context_offset: i64) -> Recipe {
        let layout = &self.layout;
        let mut of_thread = vec![
            (INNERMOST, 0, layout.context_frame),
            (TAG, 0, layout.context_tag),
        ];
        if let Some(it) = &self.collecting {
            of_thread.extend([
                (THREAD, 0, layout.context_thread),
                (VM, THREAD, layout.thread_vm),
                (HEAP, VM, it.vm_heap),
                (HEAP_FLAGS, HEAP, it.heap_flags),
            ]);
        }
        let of_frame = [
            (PC, 0, layout.frame_pc),
            (CODE, 0, layout.frame_code),
            (BODY, CODE, layout.code_body),
            (LABEL, BODY, layout.body_label),
            (VARIABLES, 0, layout.frame_variables),
            (ENTRY, VARIABLES, -16),
            (HELD_ENTRY, ENTRY, 8),
            (FLAGS, VARIABLES, 0),
        ];
        let of_frame =
            RowRecipe::new(0, &of_frame).in_array(layout.frame_size, TYPE | FINISH, DUMMY | FINISH);
        Recipe::new(
            Start::ThreadPointer(context_offset),
            &[0],
            RowRecipe::new(INNERMOST, &of_thread),
            of_frame,
        )
    }

    fn code(&self, row: &Row, objects: Objects<'_>) -> Option<Arc<Code>> {
        let (layout, memory, body) = (&self.layout, objects.memory, row[BODY]);
        self.codes
            .get([row[CODE], body, row[LABEL], row[PC]], memory, || {
                let is_same = objects.is_internal(row[CODE], objects::CODE)
                    && memory.word(row[CODE], layout.code_body)? == body
                    && memory.word(body, layout.body_label)? == row[LABEL];
                let path = memory.word(body, layout.body_path).filter(|_| is_same)?;
                let file = objects
                    .string(path)
                    .or_else(|| objects.string(objects.item(path, 0)?))?;
                // Compiled code stores its place only before a call, so that may be another method's.
                let line = lines::line_at(body, row[PC], layout, memory)
                    .or_else(|| lines::first_line(body, layout, memory))
                    .unwrap_or(0);
                // Under YJIT some methods, such as `Array#each`, are Ruby that passes for C.
                let is_built_in = self.version >= NAMES_CLASSES && file.starts_with("<internal:");
                Some(Arc::new(Code {
                    frame: NamedFrame::new(objects.string(row[LABEL])?, Kind::Ruby)
                        .at((!is_built_in).then(|| file.into()), line),
                    base_label: objects.string(memory.word(body, layout.body_base_label)?)?,
                    method: memory.word(body, layout.body_method)?,
                }))
            })
    }

    fn entry(&self, pid: u32, row: &Row, objects: Objects<'_>) -> Option<Entry> {
        let (layout, memory) = (&self.layout, objects.memory);
        self.entries
            .get((pid, row[ENTRY], row[HELD_ENTRY]), memory, || {
                let is_entry = |&it: &u64| objects.is_internal(it, objects::METHOD_ENTRY);
                let entry = [row[ENTRY], row[HELD_ENTRY]].into_iter().find(is_entry)?;
                let owner = memory
                    .word(entry, layout.entry_owner)
                    .filter(|_| self.version >= NAMES_CLASSES);
                let class = owner.and_then(|it| self.class_prefix(it, objects));
                let id = memory.word(memory.word(entry, layout.entry_method)?, layout.method_id)?;
                let serial = if id > layout.last_operator as u64 {
                    id >> 4
                } else {
                    id
                };
                let name = self
                    .symbols(objects)
                    .and_then(|table| objects.symbol_name(table, serial));
                Some((class.unwrap_or_default().into(), name.map(Arc::from)))
            })
    }

    fn class_prefix(&self, owner: u64, objects: Objects<'_>) -> Option<String> {
        let flags = |it| {
            objects
                .flags(it, objects::CLASS)
                .or_else(|| objects.flags(it, objects::MODULE))
        };
        let is_singleton = objects
            .flags(owner, objects::CLASS)
            .is_some_and(|it| it & self.layout.singleton_flag as u64 != 0);
        let (class, separator) = match is_singleton {
            true => (objects.memory.word(owner, self.layout.class_attached)?, '.'),
            false => (owner, '#'),
        };
        flags(class)?;
        let name = objects.string(objects.memory.word(class, self.layout.class_name)?)?;
        (!name.starts_with('#')).then(|| format!("{name}{separator}"))
    }

    fn symbols(&self, objects: Objects<'_>) -> Option<u64> {
        if self.symbols.get().is_none() {
            let (variables, bias) = (&self.library.binary.variables, self.library.bias);
            let found = objects
                .find_symbols(variables.start.wrapping_add(bias)..variables.end.wrapping_add(bias));
            let _ = self.symbols.set(found);
        }
        *self.symbols.get()?
    }
}
