//! A process's memory, which is untrusted, changes as it is read, and can block its reader.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use zerocopy::{FromBytes, IntoBytes};

const BLOCK_BYTES: usize = 1024;
/// Bounds the time and memory that any contents can cost.
const MAX_BLOCKS: usize = 32 << 10;
pub const MAX_READ_BYTES: usize = 1 << 20;
/// A longer name is taken for damage.
pub const MAX_NAME_BYTES: usize = 4096;

pub trait Source {
    /// The block lies within one page.
    fn fill(&self, address: u64, block: &mut [u8]) -> Option<()>;
}

impl Source for () {
    fn fill(&self, _: u64, _: &mut [u8]) -> Option<()> {
        None
    }
}

type Block = Option<Box<[u8; BLOCK_BYTES]>>;

/// Remembers what it has read, so it serves for one batch of samples only.
pub struct Memory {
    source: Box<dyn Source>,
    blocks: RefCell<HashMap<u64, Block>>,
    /// A name was wanted that no cache had.
    pub saw_new_code: Cell<bool>,
}

impl Memory {
    pub fn new(source: impl Source + 'static) -> Self {
        Self {
            source: Box::new(source),
            blocks: RefCell::default(),
            saw_new_code: Cell::new(false),
        }
    }

    /// That of a process that has exited. Caches may still know its code.
    pub fn gone() -> Self {
        Self::new(())
    }

    pub fn get<T: FromBytes + IntoBytes>(&self, base: u64, offset: i64) -> Option<T> {
        let mut value = T::new_zeroed();
        self.read(base.checked_add_signed(offset)?, value.as_mut_bytes())?;
        Some(value)
    }

    pub fn word(&self, base: u64, offset: i64) -> Option<u64> {
        self.get(base, offset)
    }

    /// Is it not known to have changed? What an exited process last had still holds.
    pub fn still_has<T: FromBytes + IntoBytes + PartialEq>(
        &self,
        base: u64,
        offset: i64,
        value: T,
    ) -> bool {
        self.get(base, offset).is_none_or(|now: T| now == value)
    }

    /// None for NULL too.
    pub fn pointer(&self, base: u64, offset: i64) -> Option<u64> {
        self.word(base, offset).filter(|&it| it != 0)
    }

    pub fn bytes(&self, base: u64, offset: i64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (length <= MAX_READ_BYTES as u64).then_some(length as usize)?];
        self.read(base.checked_add_signed(offset)?, &mut bytes)?;
        Some(bytes)
    }

    pub fn text(&self, base: u64, offset: i64, length: u64) -> Option<String> {
        let length = (length <= MAX_NAME_BYTES as u64).then_some(length)?;
        Some(String::from_utf8_lossy(&self.bytes(base, offset, length)?).into())
    }

    pub fn c_string(&self, address: u64) -> Option<String> {
        let ends_at = |&at: &i64| self.get::<u8>(address, at).is_none_or(|byte| byte == 0);
        let length = (0..MAX_NAME_BYTES as i64).find(ends_at)?;
        self.get::<u8>(address, length)?;
        self.text(address, 0, length as u64)
    }

    fn read(&self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        let mut blocks = self.blocks.borrow_mut();
        while !into.is_empty() {
            let offset = address as usize % BLOCK_BYTES;
            let start = address - offset as u64;
            if blocks.len() == MAX_BLOCKS && !blocks.contains_key(&start) {
                return None;
            }
            let block = blocks.entry(start).or_insert_with(|| {
                let mut block = Box::new([0; BLOCK_BYTES]);
                self.source.fill(start, &mut *block).map(|()| block)
            });
            let (now, rest) = into.split_at_mut(into.len().min(BLOCK_BYTES - offset));
            now.copy_from_slice(&block.as_ref()?[offset..][..now.len()]);
            (address, into) = (address.checked_add(now.len() as u64)?, rest);
        }
        Some(())
    }
}
