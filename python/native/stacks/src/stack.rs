//! A stack that is unwound but not yet named. It holds none of the process's memory.

use std::sync::Arc;

use crate::binary::Binary;
use crate::event::Header;
use crate::perf_map::PerfMap;

pub enum Frame {
    /// The address is that of the function's start, where the file says what that is.
    Elf {
        binary: Arc<Binary>,
        address: u64,
    },
    Opaque {
        file: Arc<str>,
        offset: u64,
        address: u64,
    },
    Anonymous {
        address: u64,
    },
    Unmapped {
        address: u64,
    },
    /// The kernel is loading a program, which has no stack yet.
    Exec,
}

impl Frame {
    pub fn address(&self) -> u64 {
        match *self {
            Self::Elf { address, .. }
            | Self::Opaque { address, .. }
            | Self::Anonymous { address }
            | Self::Unmapped { address } => address,
            Self::Exec => 0,
        }
    }
}

pub struct Stack {
    pub header: Header,
    /// Leaf first.
    pub frames: Vec<Frame>,
    /// The walk ended where the program, a thread or a goroutine starts.
    pub whole: bool,
    pub perf_map: Option<Arc<PerfMap>>,
}

impl Stack {
    /// Could fresher mappings add nothing?
    pub fn is_complete(&self) -> bool {
        self.whole
            && !self
                .frames
                .iter()
                .any(|frame| matches!(frame, Frame::Unmapped { .. }))
    }
}
