//! PHP. `executor_globals` points to the innermost of a list of `zend_execute_data`.
//!
//! Without opcache, code and its names are freed after each request. So the kernel copies each
//! name's hash, and a name that is read later counts only if it has that hash.

use std::sync::Arc;

use super::cache::Cache;
use super::layouts::{Column, layout};
use super::memory::{MAX_NAME_BYTES, Memory};
use super::recipe::{Recipe, Row, RowRecipe, Start};
use super::splice::Interpreted;
use super::{Detected, Library, Runtime, Sampled, nameless};
use crate::names::{Kind, NamedFrame};
use crate::stack::Stack;

layout! { Layout:
    current_frame frame_previous frame_opline frame_function frame_call_info opline_extended_value
    function_name function_scope function_filename function_line_start class_name string_hash
    string_length string_text
}

// The words of a frame's row.
const PREVIOUS: usize = 1;
const OPLINE: usize = 2;
const FUNCTION: usize = 3;
const CALL_INFO: usize = 4;
/// The instruction's `extended_value`, and above that its line.
const INSTRUCTION: usize = 5;
const TYPE: usize = 6;
const LINES: usize = 7;
const SCOPE: usize = 8;
// Each of these is a string, followed by its hash.
const NAME: usize = 9;
const CLASS: usize = 11;
const FILE: usize = 13;

const INTERNAL_FUNCTION: u8 = 1;
const USER_FUNCTION: u8 = 2;
const EVAL_CODE: u8 = 4;
const CALL_TOP: u64 = 1 << 17;

struct Php {
    library: Library,
    layout: Layout,
    recipe: Recipe,
    the_loop: Option<u64>,
    strings: Cache<u64, Arc<str>>,
    methods: Cache<(u64, u64), Arc<str>>,
}

pub fn detect(library: &Library, _: &Memory) -> Option<Detected> {
    // Such as `API20220829,NTS`, which an extension must have too in order to be loaded.
    let build = library.binary.find_constant(b"API20", |it| {
        it.get(11) == Some(&b',') && it[5..11].iter().all(u8::is_ascii_digit)
    });
    let build = build.unwrap_or_default();
    let column = Column::of(include_str!("layouts.txt"), &build);
    let get = |field: &str| column.as_ref()?.get(field, &|_| None);
    let name = match (get("major"), get("minor")) {
        (Some(major), Some(minor)) => format!("PHP {major}.{minor}"),
        _ => format!("PHP (build {build})"),
    };
    let php = Layout::read(get).and_then(|layout| Php::new(library, layout));
    Some(Detected::new(name, php))
}

impl Runtime for Php {
    fn recipe(&self, _: u64, _: &Memory) -> Option<Recipe> {
        Some(self.recipe)
    }

    fn name(&self, sampled: &Sampled<'_>, memory: &Memory) -> Option<Stack> {
        let rows = sampled.rows.get(1..).unwrap_or_default();
        let mut frames = Interpreted::default();
        for (at, row) in rows.iter().enumerate() {
            if row[FUNCTION] == 0 {
                continue;
            }
            let frame = match row[TYPE] as u8 {
                // The engine has nameless ones of its own, as at the bottom of a fiber.
                INTERNAL_FUNCTION if row[NAME] == 0 => continue,
                INTERNAL_FUNCTION => self
                    .function(row, memory)
                    .map(|it| NamedFrame::new(it, Kind::Php)),
                USER_FUNCTION | EVAL_CODE => self.user_code(row, rows.get(at + 1), memory),
                _ => return None,
            };
            frames.push(frame.unwrap_or_else(|| nameless(Kind::Php)));
            if row[TYPE] as u8 != INTERNAL_FUNCTION && row[CALL_INFO] & CALL_TOP != 0 {
                frames.end_run();
            }
        }
        let mut stack = frames.splice(sampled.native, &self.library, self.the_loop);
        stack.is_too_deep = !self.recipe.is_whole(rows);
        Some(stack)
    }
}

impl Php {
    fn new(library: &Library, layout: Layout) -> Option<Self> {
        let of_frame = [
            (PREVIOUS, 0, layout.frame_previous),
            (OPLINE, 0, layout.frame_opline),
            (FUNCTION, 0, layout.frame_function),
            (CALL_INFO, 0, layout.frame_call_info),
            (INSTRUCTION, OPLINE, layout.opline_extended_value),
            (TYPE, FUNCTION, 0),
            (LINES, FUNCTION, layout.function_line_start),
            (SCOPE, FUNCTION, layout.function_scope),
            (NAME, FUNCTION, layout.function_name),
            (NAME + 1, NAME, layout.string_hash),
            (CLASS, SCOPE, layout.class_name),
            (CLASS + 1, CLASS, layout.string_hash),
            (FILE, FUNCTION, layout.function_filename),
            (FILE + 1, FILE, layout.string_hash),
        ];
        let recipe = Recipe::new(
            Start::Address(library.symbol("executor_globals")?),
            &[],
            RowRecipe::new(1, &[(1, 0, layout.current_frame)]),
            RowRecipe::new(PREVIOUS, &of_frame),
        );
        Some(Self {
            library: library.clone(),
            layout,
            recipe,
            the_loop: library.binary.export("execute_ex"),
            strings: Cache::default(),
            methods: Cache::default(),
        })
    }

    fn user_code(&self, row: &Row, caller: Option<&Row>, memory: &Memory) -> Option<NamedFrame> {
        let name = match row[NAME] {
            0 => included_by(caller).into(),
            _ => self.function(row, memory)?,
        };
        // The instruction is stored only before one that can call or fail, so it may be stale.
        let (first, last) = (row[LINES] as u32, (row[LINES] >> 32) as u32);
        let line = Some((row[INSTRUCTION] >> 32) as u32).filter(|it| (first..=last).contains(it));
        let file = self.string(row, FILE, memory);
        Some(NamedFrame::new(name, Kind::Php).at(file, line.unwrap_or(first)))
    }

    fn function(&self, row: &Row, memory: &Memory) -> Option<Arc<str>> {
        if row[SCOPE] == 0 {
            return self.string(row, NAME, memory);
        }
        self.methods
            .get((row[CLASS + 1], row[NAME + 1]), memory, || {
                let (class, name) = (
                    self.string(row, CLASS, memory)?,
                    self.string(row, NAME, memory)?,
                );
                Some(format!("{class}::{name}").into())
            })
    }

    fn string(&self, row: &Row, word: usize, memory: &Memory) -> Option<Arc<str>> {
        let (address, hash) = (row[word], row[word + 1]);
        self.strings.get(hash, memory, || {
            let length = memory.word(address, self.layout.string_length)?;
            let length = (length <= MAX_NAME_BYTES as u64).then_some(length)?;
            let bytes = memory.bytes(address, self.layout.string_text, length)?;
            // An anonymous class has its place after a NUL.
            let shown = bytes.split(|&byte| byte == 0).next()?;
            has_hash(&bytes, hash).then(|| String::from_utf8_lossy(shown).into())
        })
    }
}

/// What a stack trace calls the code outside a file's functions.
fn included_by(caller: Option<&Row>) -> &'static str {
    let caller = caller.filter(|it| matches!(it[TYPE] as u8, USER_FUNCTION | EVAL_CODE));
    match caller.map(|it| it[INSTRUCTION] as u32) {
        Some(1) => "eval",
        Some(2) => "include",
        Some(4) => "include_once",
        Some(8) => "require",
        Some(16) => "require_once",
        _ => "{main}",
    }
}

/// Whether PHP takes a byte to be signed depends on its version and on the processor.
fn has_hash(bytes: &[u8], hash: u64) -> bool {
    let hash_with = |widen: fn(u8) -> u64| {
        let step = |hash: u64, &byte| hash.wrapping_mul(33).wrapping_add(widen(byte));
        bytes.iter().fold(5381, step) | 1 << 63
    };
    hash == hash_with(u64::from) || hash == hash_with(|byte| byte as i8 as u64)
}
