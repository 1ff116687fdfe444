//! One ELF file, shared by all the processes that map it.
//!
//! An "address" here is one in the file's own address space, as `nm` prints them.

use std::collections::HashMap;
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, OnceLock};

use object::{Object, ObjectSection, ObjectSegment, SegmentFlags, elf};

use crate::cfi::Cfi;
use crate::golang::GoTable;
use crate::mapped_file::MappedFile;

/// Hand-written entry code often has no unwind table, but makes its calls within this distance.
const ENTRY_CODE_BYTES: u64 = 128;

#[derive(Clone)]
pub struct Section {
    pub address: u64,
    file: Arc<MappedFile>,
    offsets: Range<usize>,
}

impl Section {
    pub fn after(&self, bytes: usize) -> Self {
        Self {
            address: self.address.saturating_add(bytes as u64),
            file: self.file.clone(),
            offsets: self.offsets.start.saturating_add(bytes)..self.offsets.end,
        }
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.len() as u64)
    }
}

impl Deref for Section {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.file.get(self.offsets.clone()).unwrap_or_default()
    }
}

struct Segment {
    offset: u64,
    address: u64,
    size: u64,
}

pub struct Binary {
    pub name: Box<str>,
    pub file: Arc<MappedFile>,
    pub debug_file: Option<MappedFile>,
    pub go: Option<GoTable>,
    /// The names found so far, by address.
    pub names: Mutex<HashMap<u64, Arc<str>>>,
    /// Where in the file the kernel's `start_code` is.
    pub first_code_offset: Option<u64>,
    segments: Vec<Segment>,
    entry: Option<u64>,
    eh_frame: Option<Section>,
    eh_frame_hdr: Option<Section>,
    cfi: OnceLock<Option<Cfi>>,
}

fn is_code(segment: &object::Segment<'_, '_>) -> bool {
    matches!(segment.flags(), SegmentFlags::Elf { p_flags, .. } if p_flags & elf::PF_X == elf::PF_X)
}

impl Binary {
    pub fn parse(
        name: &str,
        file: MappedFile,
        find_debug_file: impl FnOnce(&object::File<'_>) -> Option<MappedFile>,
    ) -> Option<Self> {
        let file = Arc::new(file);
        let elf = object::File::parse(&**file).ok()?;
        let section = |name: &str| {
            let section = elf.section_by_name(name)?;
            let (offset, size) = section.file_range()?;
            let offsets = offset as usize..offset.checked_add(size)? as usize;
            Some(Section {
                address: section.address(),
                file: file.clone(),
                offsets,
            })
        };
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            Segment {
                offset,
                size,
                address: segment.address(),
            }
        });
        // Old linkers give a library an entry point too: whatever function comes first.
        let is_library = section(".interp").is_none() && section(".gnu.version_r").is_some();
        let binary = Self {
            name: name.into(),
            file: file.clone(),
            debug_file: find_debug_file(&elf),
            go: GoTable::find(section),
            names: Mutex::default(),
            first_code_offset: elf.segments().find(is_code).map(|it| it.file_range().0),
            segments: segments.collect(),
            entry: Some(elf.entry()).filter(|&entry| entry != 0 && !is_library),
            eh_frame: section(".eh_frame").filter(|_| elf.is_64()),
            eh_frame_hdr: section(".eh_frame_hdr"),
            cfi: OnceLock::new(),
        };
        file.release_pages();
        Some(binary)
    }

    /// Indexed on first use: most libraries never appear in a stack.
    pub fn cfi(&self) -> Option<&Cfi> {
        let index = || {
            let cfi = Cfi::new(self.eh_frame.clone()?, self.eh_frame_hdr.clone());
            self.file.release_pages();
            cfi
        };
        self.cfi.get_or_init(index).as_ref()
    }

    /// Does the unwind table say that a function begins here? It must be indexed by now.
    pub fn starts_function(&self, address: u64) -> bool {
        let cfi = self.cfi.get().and_then(Option::as_ref);
        cfi.and_then(|cfi| cfi.function(address))
            .is_some_and(|function| function.start == address)
    }

    /// Is this the code where the kernel starts a program?
    pub fn is_entry(&self, address: u64, function_start: Option<u64>) -> bool {
        self.entry.is_some_and(|entry| match function_start {
            Some(start) => start == entry,
            None => address.wrapping_sub(entry) < ENTRY_CODE_BYTES,
        })
    }

    pub fn address_at(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let into = offset
                .checked_sub(segment.offset)
                .filter(|&into| into < segment.size)?;
            segment.address.checked_add(into)
        })
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let into = address
                .checked_sub(segment.address)
                .filter(|&into| into < segment.size)?;
            segment.offset.checked_add(into)
        })
    }
}
