//! The records in the ring. The layouts mirror `bpf/stacks.h`.

const PAGE_BYTES: u64 = 4096;
const MAX_LINKS: usize = 64;
const LINK_BYTES: usize = 16;

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ProcessId {
    pub pid: u32,
    pub birth: u32,
}

/// Tells one `exec` from another, in a sample as in `/proc/PID/stat`. A fork keeps it.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Image {
    pub start_code: u64,
    pub end_code: u64,
    pub start_stack: u64,
}

impl Image {
    pub fn is_32_bit(&self) -> bool {
        u32::try_from(self.start_stack).is_ok()
    }
}

/// What the kernel knew of an address space when it sent a record.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Layout {
    pub image: Image,
    pub mmap_base: u64,
    pub exe_inode: u64,
    /// Pages that are executable and not writable. It changes when a library comes or goes.
    pub code_pages: u64,
}

impl Layout {
    /// The kernel says where the code lies only once it has loaded all of it.
    pub fn is_mid_exec(&self) -> bool {
        self.exe_inode != 0 && self.image.start_code == 0
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    pub lr: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Header {
    kind: u32,
    pub probe: u32,
    pub process: ProcessId,
    pub parent: ProcessId,
    pages: u32,
    links: u32,
    pub label: u64,
    pub weight_ns: u64,
    pub layout: Layout,
    pub registers: Registers,
}

pub enum Event<'a> {
    Sample(Sample<'a>),
    Fork(Header),
    Exec(Header),
    Exit(Header),
}

impl<'a> Event<'a> {
    pub fn parse(record: &'a [u8]) -> Option<Self> {
        let (head, body) = record.split_at_checked(size_of::<Header>())?;
        // SAFETY: `head` is as long as a Header, which is made of integers alone.
        let header = unsafe { head.as_ptr().cast::<Header>().read_unaligned() };
        match header.kind {
            0 => {
                let used = MAX_LINKS * LINK_BYTES + header.pages as usize * PAGE_BYTES as usize;
                let body = body.get(..used).unwrap_or_default();
                Some(Self::Sample(Sample { header, body }))
            }
            1 => Some(Self::Fork(header)),
            2 => Some(Self::Exec(header)),
            3 => Some(Self::Exit(header)),
            _ => None,
        }
    }
}

pub struct Sample<'a> {
    pub header: Header,
    /// The frame-pointer chain and then the stack's pages; empty if the ring had no room.
    pub body: &'a [u8],
}

impl Sample<'_> {
    /// The word that was at `address` in the process, if the kernel copied it.
    pub fn word(&self, address: u64) -> Option<u64> {
        let (chain, pages) = self.body.split_at_checked(MAX_LINKS * LINK_BYTES)?;
        let first_page = self.header.registers.sp & !(PAGE_BYTES - 1);
        self.word_in(pages, first_page, address)
            .or_else(|| self.word_in_chain(chain, address))
    }

    pub fn word_bytes(&self) -> u64 {
        if self.header.layout.image.is_32_bit() {
            4
        } else {
            8
        }
    }

    fn word_in_chain(&self, chain: &[u8], address: u64) -> Option<u64> {
        let mut at = self.header.registers.fp;
        for link in chain.chunks(LINK_BYTES).take(self.header.links as usize) {
            if let Some(word) = self.word_in(link, at, address) {
                return Some(word);
            }
            at = u64::from_le_bytes(*link.first_chunk()?);
        }
        None
    }

    fn word_in(&self, copy: &[u8], copied_from: u64, address: u64) -> Option<u64> {
        let rest = copy.get(address.checked_sub(copied_from)? as usize..)?;
        Some(match self.word_bytes() {
            4 => u32::from_le_bytes(*rest.first_chunk()?).into(),
            _ => u64::from_le_bytes(*rest.first_chunk()?),
        })
    }
}
