//! From an address in generated code to its blob, and to the methods that were compiled there.

use std::sync::Arc;

use super::description::Description;
use super::methods::Methods;
use super::stream::Stream;
use crate::names::{Kind, NamedFrame};
use crate::runtimes::cache::Cache;
use crate::runtimes::memory::Memory;

const MAX_HEAPS: i32 = 8;
const FREE_SEGMENT: u8 = 0xff;
const MAX_HOPS: usize = 4096;
const MAX_INLINED: usize = 64;

/// What is known of one address.
pub struct Site {
    /// From the innermost.
    pub frames: Box<[NamedFrame]>,
    /// 0 for code that makes no frame, or one of no fixed size.
    pub frame_bytes: u64,
    pub is_past_prologue: bool,
    /// The compiler has described this very address, as it does for each that a call returns to.
    pub is_described: bool,
    /// For code that was deoptimised while it ran: where in its frame the true return address is.
    pub true_address_at: Option<i64>,
    blob: u64,
    compile_id: Option<u32>,
}

impl Site {
    pub fn is_stub(&self) -> bool {
        self.compile_id.is_none()
    }
}

/// A field that holds an address, or an offset from one.
#[derive(Clone, Copy)]
enum Place {
    Pointer(i64),
    InBlob(i64),
    Within { base: i64, offset: i64 },
}

impl Place {
    fn of(self, blob: u64, memory: &Memory) -> Option<u64> {
        let plus = |base: u64, offset| base.checked_add(memory.get::<u32>(blob, offset)?.into());
        match self {
            Self::Pointer(offset) => memory.word(blob, offset),
            Self::InBlob(offset) => plus(blob, offset),
            Self::Within { base, offset } => plus(memory.word(blob, base)?, offset),
        }
    }
}

struct Places {
    code: Place,
    descriptions: Place,
    descriptions_end: Place,
    scopes: Place,
    metadata: Place,
    deopt_handler: Place,
}

impl Places {
    /// Java 23 began to move a method's tables out of the code cache.
    fn new(it: &Description) -> Option<Self> {
        let Some(base) = it.get("nmethod::_immutable_data") else {
            return Some(Self {
                code: Place::Pointer(it.get("CodeBlob::_code_begin")?),
                descriptions: Place::InBlob(it.get("nmethod::_scopes_pcs_offset")?),
                descriptions_end: Place::InBlob(it.get("nmethod::_dependencies_offset")?),
                scopes: Place::Pointer(it.get("CompiledMethod::_scopes_data_begin")?),
                metadata: Place::InBlob(it.get("nmethod::_metadata_offset")?),
                deopt_handler: Place::Pointer(it.get("CompiledMethod::_deopt_handler_begin")?),
            });
        };
        let within = |name| it.get(name).map(|offset| Place::Within { base, offset });
        Some(Self {
            code: Place::InBlob(it.get("CodeBlob::_code_offset")?),
            descriptions: within("nmethod::_scopes_pcs_offset")?,
            descriptions_end: within("nmethod::_scopes_data_offset")?,
            scopes: within("nmethod::_scopes_data_offset")?,
            metadata: Place::Within {
                base: it.get("CodeBlob::_mutable_data")?,
                offset: it.get("CodeBlob::_relocation_size")?,
            },
            deopt_handler: Place::InBlob(
                it.get("nmethod::_deopt_handler_offset nmethod::_deopt_handler_entry_offset")?,
            ),
        })
    }
}

pub struct CodeCache {
    java: i32,
    heaps: u64,
    array_length: i64,
    array_data: i64,
    heap_memory: i64,
    heap_map: i64,
    heap_shift: i64,
    space_low: i64,
    space_high: i64,
    block_size: i64,
    blob_name: i64,
    frame_words: i64,
    prologue_bytes: i64,
    method: i64,
    compile_id: i64,
    true_address_at: i64,
    description_size: i64,
    description_offset: i64,
    description_scope: i64,
    places: Places,
    known: Cache<(u32, u64), Arc<Site>>,
}

impl CodeCache {
    pub fn new(it: &Description, java: i32) -> Option<Self> {
        Some(Self {
            java,
            heaps: it.address("CodeCache::_heaps")?,
            array_length: it.get("GrowableArrayBase::_len GenericGrowableArray::_len")?,
            array_data: it.get("GrowableArray<int>::_data")?,
            heap_memory: it.get("CodeHeap::_memory")?,
            heap_map: it.get("CodeHeap::_segmap")?,
            heap_shift: it.get("CodeHeap::_log2_segment_size")?,
            space_low: it.get("VirtualSpace::_low")?,
            space_high: it.get("VirtualSpace::_high")?,
            block_size: it.get("HeapBlock")?,
            blob_name: it.get("CodeBlob::_name")?,
            frame_words: it.get("CodeBlob::_frame_size")?,
            prologue_bytes: it.get("CodeBlob::_frame_complete_offset")?,
            method: it.get("nmethod::_method CompiledMethod::_method")?,
            compile_id: it.get("nmethod::_compile_id")?,
            true_address_at: it.get("nmethod::_orig_pc_offset")?,
            description_size: it.get("PcDesc").filter(|it| (8..256).contains(it))?,
            description_offset: it.get("PcDesc::_pc_offset")?,
            description_scope: it.get("PcDesc::_scope_decode_offset")?,
            places: Places::new(it)?,
            known: Cache::default(),
        })
    }

    pub fn site(
        &self,
        pid: u32,
        address: u64,
        methods: &Methods,
        memory: &Memory,
    ) -> Option<Arc<Site>> {
        // Stubs stay for good, and methods are flushed.
        let holds = |it: &Arc<Site>| {
            it.compile_id
                .is_none_or(|id| memory.still_has(it.blob, self.compile_id, id))
        };
        let read = || self.read(pid, address, methods, memory).map(Arc::new);
        self.known.get_if((pid, address), memory, holds, read)
    }

    fn read(&self, pid: u32, address: u64, methods: &Methods, memory: &Memory) -> Option<Site> {
        let blob = self.blob_at(address, memory)?;
        let name = memory.c_string(memory.pointer(blob, self.blob_name)?)?;
        let offset =
            u32::try_from(address.checked_sub(self.places.code.of(blob, memory)?)?).ok()?;
        let prologue_bytes: i16 = memory.get(blob, self.prologue_bytes)?;
        let frame_words: i32 = memory.get(blob, self.frame_words)?;
        let mut site = Site {
            frames: [].into(),
            frame_bytes: 8 * frame_words.max(0) as u64,
            is_past_prologue: offset >= prologue_bytes.max(0) as u32,
            is_described: false,
            true_address_at: None,
            blob,
            compile_id: None,
        };
        if !name.ends_with("nmethod") {
            site.frames = [NamedFrame::new(name, Kind::Jit)].into();
            return Some(site);
        }
        site.compile_id = Some(memory.get(blob, self.compile_id)?);
        let mut scopes = Vec::new();
        if name != "native nmethod" {
            if self.places.deopt_handler.of(blob, memory) == Some(address) {
                site.true_address_at = memory.get::<i32>(blob, self.true_address_at).map(i64::from);
            }
            if site.is_past_prologue {
                (scopes, site.is_described) = self.scopes_at(blob, offset, memory)?;
            }
        }
        if scopes.is_empty() {
            scopes.push((memory.pointer(blob, self.method)?, 0));
        }
        let mut frames = Vec::new();
        for (at, &(method, bytecode_index)) in (1..).zip(&scopes) {
            let method = methods.get(pid, method, memory)?;
            let inlined = at < scopes.len();
            if !method.is_hidden {
                frames.push(NamedFrame {
                    inlined,
                    ..method.frame(bytecode_index)
                });
            }
        }
        site.frames = frames.into();
        Some(site)
    }

    /// Each segment of a heap has a byte that says how many to go back towards its block's first.
    fn blob_at(&self, address: u64, memory: &Memory) -> Option<u64> {
        let heaps = memory.pointer(self.heaps, 0)?;
        let (count, array) = (
            memory.get::<i32>(heaps, self.array_length)?,
            memory.word(heaps, self.array_data)?,
        );
        (0..count.min(MAX_HEAPS)).find_map(|at| {
            let heap = memory.word(array, 8 * i64::from(at))?;
            let field = |space: i64, end| memory.word(heap, space.checked_add(end)?);
            let low = field(self.heap_memory, self.space_low)?;
            (low..field(self.heap_memory, self.space_high)?)
                .contains(&address)
                .then_some(())?;
            let (map, shift) = (
                field(self.heap_map, self.space_low)?,
                memory.get::<u32>(heap, self.heap_shift)?,
            );
            let mut segment = (address - low).checked_shr(shift)?;
            for _ in 0..MAX_HOPS {
                match memory.get::<u8>(map, segment as i64)? {
                    0 => return (low + (segment << shift)).checked_add_signed(self.block_size),
                    FREE_SEGMENT => break,
                    back => segment = segment.checked_sub(back.into())?,
                }
            }
            None
        })
    }

    /// Methods and bytecode indexes from the innermost, and whether they are of this very offset.
    /// Only calls and safepoints are described, so code between them counts as the next one's.
    fn scopes_at(
        &self,
        blob: u64,
        offset: u32,
        memory: &Memory,
    ) -> Option<(Vec<(u64, i32)>, bool)> {
        let first = self.places.descriptions.of(blob, memory)?;
        let bytes = self
            .places
            .descriptions_end
            .of(blob, memory)?
            .checked_sub(first)?;
        let field = |index: i64, field: i64| {
            memory.get::<i32>(first, (index * self.description_size).checked_add(field)?)
        };
        let (mut low, mut high) = (
            0,
            i64::from(u32::try_from(bytes).ok()?) / self.description_size,
        );
        let count = high;
        while low < high {
            let middle = (low + high) / 2;
            if i64::from(field(middle, self.description_offset)?) < offset.into() {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        if low == count {
            return Some((Vec::new(), false));
        }
        let (data, metadata) = (
            self.places.scopes.of(blob, memory)?,
            self.places.metadata.of(blob, memory)?,
        );
        let mut next = field(low, self.description_scope)? as u32;
        let mut scopes = Vec::new();
        while next != 0 && scopes.len() < MAX_INLINED {
            let mut stream = Stream::new(memory, data.checked_add(next.into())?, self.java);
            next = stream.unsigned()?;
            let method = memory.pointer(metadata, 8 * (i64::from(stream.unsigned()?) - 1))?;
            scopes.push((method, (stream.unsigned()? as i32).wrapping_sub(1)));
        }
        Some((
            scopes,
            field(low, self.description_offset)? as u32 == offset,
        ))
    }
}
