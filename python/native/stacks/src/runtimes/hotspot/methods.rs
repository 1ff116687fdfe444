//! A `Method`'s name, file and lines.

use std::sync::Arc;

use super::description::Description;
use super::stream::Stream;
use crate::names::{Kind, NamedFrame};
use crate::runtimes::cache::Cache;
use crate::runtimes::memory::Memory;

const HAS_LINES: u16 = 1;
/// A method has 65,535 bytes of code at most.
const MAX_LINES: usize = 1 << 16;

const THREAD_GLUE: [&str; 4] = [
    "jdk.internal.vm.Continuation.enter",
    "jdk.internal.vm.Continuation.enter0",
    "java.lang.VirtualThread$VThreadContinuation$1.run",
    "java.lang.Thread.runWith",
];

pub struct Method {
    name: Arc<str>,
    file: Option<Arc<str>>,
    /// The JVM's own glue for lambdas and threads, which its stack traces leave out too.
    pub is_hidden: bool,
    bytecodes: std::ops::Range<u64>,
    /// The index of a bytecode, and the line that starts there.
    lines: Box<[(i32, i32)]>,
    const_method: u64,
    pool: u64,
}

impl Method {
    pub fn frame(&self, bytecode_index: i32) -> NamedFrame {
        let before = self.lines.iter().filter(|it| it.0 <= bytecode_index.max(0));
        let line = before.max_by_key(|it| it.0).map_or(0, |it| it.1 as u32);
        NamedFrame::new(self.name.clone(), Kind::Java).at(self.file.clone(), line)
    }

    pub fn index_of(&self, bytecode: u64) -> i32 {
        let is_ours = self.bytecodes.contains(&bytecode);
        if is_ours {
            (bytecode - self.bytecodes.start) as i32
        } else {
            0
        }
    }
}

enum Holder {
    Pool,
    Class,
}

pub struct Methods {
    java: i32,
    const_method: i64,
    const_method_size: i64,
    pool: i64,
    flags: i64,
    code_size: i64,
    name_index: i64,
    pool_size: i64,
    pool_class: i64,
    class_pool: i64,
    class_name: i64,
    file_index: (Holder, i64),
    symbol_length: i64,
    symbol_text: i64,
    known: Cache<(u32, u64), Arc<Method>>,
}

impl Methods {
    pub fn new(it: &Description, java: i32) -> Option<Self> {
        Some(Self {
            java,
            const_method: it.get("Method::_constMethod")?,
            const_method_size: it.get("ConstMethod")?,
            pool: it.get("ConstMethod::_constants")?,
            flags: it.get("ConstMethod::_flags ConstMethod::_flags._flags")?,
            code_size: it.get("ConstMethod::_code_size")?,
            name_index: it.get("ConstMethod::_name_index")?,
            pool_size: it.get("ConstantPool")?,
            pool_class: it.get("ConstantPool::_pool_holder")?,
            class_pool: it.get("InstanceKlass::_constants")?,
            class_name: it.get("Klass::_name")?,
            file_index: match it.get("ConstantPool::_source_file_name_index") {
                Some(offset) => (Holder::Pool, offset),
                None => (
                    Holder::Class,
                    it.get("InstanceKlass::_source_file_name_index")?,
                ),
            },
            symbol_length: it.get("Symbol::_length")?,
            symbol_text: it.get("Symbol::_body")?,
            known: Cache::default(),
        })
    }

    pub fn get(&self, pid: u32, at: u64, memory: &Memory) -> Option<Arc<Method>> {
        let holds = |it: &Arc<Method>| {
            memory.still_has(at, self.const_method, it.const_method)
                && memory.still_has(it.const_method, self.pool, it.pool)
        };
        self.known.get_if((pid, at), memory, holds, || {
            self.read(at, memory).map(Arc::new)
        })
    }

    fn read(&self, at: u64, memory: &Memory) -> Option<Method> {
        let const_method = memory.pointer(at, self.const_method)?;
        let pool = memory.pointer(const_method, self.pool)?;
        let class = memory.pointer(pool, self.pool_class)?;
        // An agent that redefines a class gives it a new pool, which names the same class.
        if memory.word(memory.pointer(class, self.class_pool)?, self.pool_class)? != class {
            return None;
        }
        let in_pool = |holder, offset| {
            let index = memory.get::<u16>(holder, offset).filter(|&it| it != 0)?;
            let entry = memory.word(pool, self.pool_size.checked_add(8 * i64::from(index))?)?;
            self.symbol(entry & !1, memory)
        };
        let class_name = self.symbol(memory.pointer(class, self.class_name)?, memory)?;
        let name = in_pool(const_method, self.name_index)?;
        let file = match self.file_index {
            (Holder::Pool, offset) => in_pool(pool, offset),
            (Holder::Class, offset) => in_pool(class, offset),
        };
        let start = const_method.checked_add_signed(self.const_method_size)?;
        let end = start.checked_add(memory.get::<u16>(const_method, self.code_size)?.into())?;
        let has_lines = memory.get::<u16>(const_method, self.flags)? & HAS_LINES != 0;
        let is_glue = class_name.starts_with("java/lang/invoke/")
            && (class_name.contains("LambdaForm$") || class_name.ends_with("$Holder"));
        let name = format!("{}.{name}", class_name.replace('/', "."));
        let is_hidden = is_glue || class_name.contains("$$Lambda") || THREAD_GLUE.contains(&&*name);
        Some(Method {
            name: name.into(),
            // A native method has no code.
            file: file.filter(|_| end > start).map(Arc::from),
            is_hidden,
            bytecodes: start..end,
            lines: if has_lines {
                self.lines(end, memory)?
            } else {
                [].into()
            },
            const_method,
            pool,
        })
    }

    fn lines(&self, at: u64, memory: &Memory) -> Option<Box<[(i32, i32)]>> {
        let mut stream = Stream::new(memory, at, self.java);
        let (mut lines, mut index, mut line) = (Vec::new(), 0i32, 0i32);
        while lines.len() < MAX_LINES {
            let step = match stream.byte()? {
                0 => return Some(lines.into()),
                0xff => (stream.signed()?, stream.signed()?),
                both => ((both >> 3).into(), (both & 7).into()),
            };
            (index, line) = (index.wrapping_add(step.0), line.wrapping_add(step.1));
            lines.push((index, line));
        }
        None
    }

    fn symbol(&self, at: u64, memory: &Memory) -> Option<String> {
        let length = memory
            .get::<u16>(at, self.symbol_length)
            .filter(|&it| it != 0)?;
        let text = memory.text(at, self.symbol_text, length.into())?;
        (!text.contains(char::is_control)).then_some(text)
    }
}
