//! CPython. `_PyRuntime` leads to a list of interpreters, each of those to a list of thread states,
//! and each of those to a list of frames.

mod lines;

use std::sync::Arc;

use super::cache::Cache;
use super::layouts::{ABSENT, Column, layout};
use super::memory::{MAX_NAME_BYTES, Memory};
use super::recipe::{Recipe, Row, RowRecipe, Start, ThreadLists};
use super::splice::Interpreted;
use super::{Detected, Library, Runtime, Sampled, gaps, mark_collecting, nameless};
use crate::names::{Kind, NamedFrame};
use crate::stack::{Frame, Stack};

layout! { Layout:
    newest_interpreter interpreter_next interpreter_threads interpreter_gc gc_collecting thread_next
    thread_interpreter thread_pthread thread_cframe thread_frame frame_previous frame_code
    frame_instruction frame_entry frame_copy code_copies code_name code_filename code_first_line
    code_lines code_instructions object_type object_references object_shared string_length
    string_hash string_state string_width_one string_is_compact string_is_ascii string_ascii
    string_compact bytes_length bytes_text
}

// The words of a thread's row.
const CFRAME: usize = 1;
const INNERMOST: usize = 2;
const INTERPRETER: usize = 3;
const COLLECTING: usize = 4;
// The words of a frame's row. Those from FIRST_LINE on tell a code object from the one before it.
const PREVIOUS: usize = 1;
const INSTRUCTION: usize = 2;
const ENTRY: usize = 3;
const CODE: usize = 4;
const FIRST_LINE: usize = 5;
const LINES: usize = 6;
const FILE: usize = 7;
const NAME: usize = 8;
const NAME_HASH: usize = 9;
/// Which of the code's copies it runs. Without the global lock, each thread has its own.
const COPY: usize = 10;

/// From 3.12, frames with this owner or above are where the loop was entered, and run no code.
const OWNED_BY_LOOP: u8 = 3;

struct Code {
    name: Arc<str>,
    file: Arc<str>,
    lines: lines::Table,
}

struct Python {
    library: Library,
    minor: u8,
    layout: Layout,
    recipe: Recipe,
    code_type: u64,
    the_loop: Option<u64>,
    runs_module: Option<u64>,
    codes: Cache<[u64; 6], Arc<Code>>,
}

pub fn detect(library: &Library, memory: &Memory) -> Option<Detected> {
    let state = library.symbol("_PyRuntime")?;
    // Its data is mapped a moment after its code.
    memory.word(state, 0)?;
    let minor = match library.symbol("Py_Version") {
        Some(version) => Some((memory.word(version, 0)? >> 16) as u8),
        None => library
            .binary
            .find_constant(b"cpython-3", |it| {
                it.len() > 9 && it[9..].iter().all(u8::is_ascii_digit)
            })
            .and_then(|tag| tag[9..].parse().ok()),
    };
    let version = minor.map_or("3".into(), |minor| format!("3.{minor}"));
    let described = |at| {
        memory
            .get::<i64>(state, at)
            .filter(|it| (0..1 << 20).contains(it))
    };
    let column = |version: &str| Column::of(include_str!("layouts.txt"), version);
    let free_threaded = column(&version).and_then(|it| it.get("free_threaded", &described));
    let (suffix, remark) = match free_threaded {
        Some(1..) => ("t", " (free-threaded)"),
        _ => ("", ""),
    };
    let python = column(&format!("{version}{suffix}"))
        .and_then(|column| Layout::read(|field| column.get(field, &described)))
        .and_then(|layout| Python::new(library, minor?, layout));
    Some(Detected::new(format!("Python {version}{remark}"), python))
}

impl Runtime for Python {
    fn recipe(&self, _: u64, _: &Memory) -> Option<Recipe> {
        Some(self.recipe)
    }

    fn name(&self, sampled: &Sampled<'_>, memory: &Memory) -> Option<Stack> {
        let Some((thread, rows)) = sampled.rows.split_first() else {
            return Some(sampled.native.clone());
        };
        if !self.is_innermost(thread, sampled.native) {
            return Some(gaps::unread(sampled.native, sampled.mappings));
        }
        let mut frames = Interpreted::default();
        frames.loop_marks.push(thread[CFRAME]);
        for row in rows {
            if self.minor >= 12 && row[ENTRY] as u8 >= OWNED_BY_LOOP {
                // The last frame of all in 3.15 is part of the thread's state, and of no loop.
                if row[0] > sampled.sample.header.registers.sp && row[CODE] != 0 {
                    frames.loop_marks.push(row[0]);
                    frames.end_run();
                }
                continue;
            }
            match self.code(row, memory) {
                // What the interpreter runs after an `__init__` has that for a file too.
                Some(code) if code.name == code.file => {}
                Some(code) => {
                    let line = code.lines.at(self.instruction_offset(row, memory));
                    let frame = NamedFrame::new(code.name.clone(), Kind::Python);
                    frames.push(frame.at(Some(code.file.clone()), line));
                }
                None if row[CODE] == 0 => return None,
                None => frames.push(nameless(Kind::Python)),
            }
            if self.minor < 11 || self.minor == 11 && row[ENTRY] as u8 != 0 {
                frames.end_run();
            }
        }
        let mut stack = frames.splice(sampled.native, &self.library, self.the_loop);
        stack.is_too_deep = !self.recipe.is_whole(rows);
        if thread[COLLECTING] as u32 == 1 {
            mark_collecting(&mut stack, &self.library);
        }
        Some(stack)
    }
}

impl Python {
    fn new(library: &Library, minor: u8, layout: Layout) -> Option<Self> {
        let mut of_thread = vec![
            (INNERMOST, 0, layout.thread_frame),
            (INTERPRETER, 0, layout.thread_interpreter),
            (
                COLLECTING,
                INTERPRETER,
                layout.interpreter_gc + layout.gc_collecting,
            ),
        ];
        if layout.thread_cframe != ABSENT {
            of_thread.push((CFRAME, 0, layout.thread_cframe));
            of_thread.push((INNERMOST, CFRAME, layout.thread_frame));
        }
        let mut of_frame = vec![
            (PREVIOUS, 0, layout.frame_previous),
            (INSTRUCTION, 0, layout.frame_instruction),
            (ENTRY, 0, layout.frame_entry),
            (CODE, 0, layout.frame_code),
            (FIRST_LINE, CODE, layout.code_first_line),
            (LINES, CODE, layout.code_lines),
            (FILE, CODE, layout.code_filename),
            (NAME, CODE, layout.code_name),
            (NAME_HASH, NAME, layout.string_hash),
        ];
        if layout.code_copies > 0 {
            of_frame.push((COPY, 0, layout.frame_copy));
        }
        let to_frame = match minor {
            ..11 => [layout.thread_frame, layout.frame_code],
            11 | 12 => [layout.thread_cframe, layout.thread_frame],
            // From 3.15 an idle state has a frame too, but none before it.
            _ => [layout.thread_frame, layout.frame_previous],
        };
        let lists = ThreadLists {
            next_thread: layout.thread_next as u16,
            pthread: layout.thread_pthread as u16,
            to_frame: to_frame.map(|it| it as u16),
            first_thread: layout.interpreter_threads as u16,
            next_list: layout.interpreter_next as u16,
        };
        let recipe = Recipe::new(
            Start::Address(library.symbol("_PyRuntime")?),
            &[layout.newest_interpreter],
            RowRecipe::new(INNERMOST, &of_thread),
            RowRecipe::new(PREVIOUS, &of_frame),
        );
        Some(Self {
            library: library.clone(),
            minor,
            recipe: recipe.among_threads(lists),
            layout,
            code_type: library.symbol("PyCode_Type")?,
            the_loop: library.binary.export("_PyEval_EvalFrameDefault"),
            runs_module: library.binary.export("PyEval_EvalCode"),
            codes: Cache::default(),
        })
    }

    /// Is this the state that the thread runs in? Before 3.13, one thread can borrow another's.
    fn is_innermost(&self, thread: &Row, native: &Stack) -> bool {
        let runners = [self.the_loop, self.runs_module];
        let runs_code =
            |it: &Frame| it.is_in(&self.library.binary) && runners.contains(&Some(it.address()));
        // The leaf may be a run of the loop that has only just begun.
        let innermost = native.frames.iter().skip(1).position(runs_code);
        let its_end = innermost.and_then(|at| native.registers.get(at + 2));
        thread[CFRAME] == 0
            || its_end
                .is_none_or(|end| (native.header.registers.sp..end.sp).contains(&thread[CFRAME]))
    }

    /// In bytes from the first instruction. Negative if the code has not started.
    fn instruction_offset(&self, row: &Row, memory: &Memory) -> i64 {
        let in_copy = |index: u32| {
            // The array of copies starts with its length.
            let copies = memory.pointer(row[CODE] & !7, self.layout.code_copies)?;
            let start = memory.pointer(copies, 8 + 8 * i64::from(index))?;
            Some(row[INSTRUCTION].wrapping_sub(start) as i64)
        };
        match self.minor {
            _ if row[COPY] as u32 != 0 => in_copy(row[COPY] as u32).unwrap_or(-1),
            9 => (row[INSTRUCTION] as i32).into(),
            10 => i64::from(row[INSTRUCTION] as i32) * 2,
            _ => (row[INSTRUCTION].wrapping_sub(row[CODE] & !7) as i64)
                .wrapping_sub(self.layout.code_instructions),
        }
    }

    fn code(&self, row: &Row, memory: &Memory) -> Option<Arc<Code>> {
        let (at, layout, first_line) = (row[CODE] & !7, &self.layout, row[FIRST_LINE] as u32);
        let key = [
            at,
            first_line.into(),
            row[LINES],
            row[FILE],
            row[NAME],
            row[NAME_HASH],
        ];
        self.codes.get(key, memory, || {
            // It must be alive, or its strings may be gone, and be the one that was sampled.
            let is_same = self.is_alive(at, memory)?
                && memory.word(at, layout.object_type)? == self.code_type
                && memory.get::<u32>(at, layout.code_first_line)? == first_line
                && memory.word(at, layout.code_lines)? == row[LINES]
                && memory.word(at, layout.code_filename)? == row[FILE]
                && memory.word(at, layout.code_name)? == row[NAME]
                && [memory.word(row[NAME], layout.string_hash)?, !0].contains(&row[NAME_HASH]);
            let length = memory
                .word(row[LINES], layout.bytes_length)
                .filter(|_| is_same)?;
            let lines = memory.bytes(row[LINES], layout.bytes_text, length)?;
            Some(Arc::new(Code {
                name: self.string(row[NAME], memory)?,
                file: self.string(row[FILE], memory)?,
                lines: lines::Table::new(self.minor, first_line, &lines),
            }))
        })
    }

    /// Without the global lock, other threads count their references apart, above two flags.
    fn is_alive(&self, at: u64, memory: &Memory) -> Option<bool> {
        let layout = &self.layout;
        Some(
            memory.get::<u32>(at, layout.object_references)? != 0
                || layout.object_shared != ABSENT
                    && memory.word(at, layout.object_shared)? >> 2 != 0,
        )
    }

    fn string(&self, at: u64, memory: &Memory) -> Option<Arc<str>> {
        let state = i64::from(memory.get::<u32>(at, self.layout.string_state)?);
        let length = memory.word(at, self.layout.string_length)?;
        let width = ((state / self.layout.string_width_one) & 7) as usize;
        if state & self.layout.string_is_compact == 0
            || ![1, 2, 4].contains(&width)
            || length > MAX_NAME_BYTES as u64
        {
            return None;
        }
        let start = match state & self.layout.string_is_ascii {
            0 => self.layout.string_compact,
            _ => self.layout.string_ascii,
        };
        let letter = |bytes: &[u8]| {
            let code = bytes
                .iter()
                .rfold(0, |code, &byte| code << 8 | u32::from(byte));
            char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        let bytes = memory.bytes(at, start, length * width as u64)?;
        Some(bytes.chunks(width).map(letter).collect::<String>().into())
    }
}
