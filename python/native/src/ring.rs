//! A BPF ring buffer, opened from a bare descriptor.
//!
//! libbpf-rs wants a map object, and making one from a map's id takes CAP_SYS_ADMIN.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::{self, NonNull};
use std::{io, slice};

use libbpf_rs::libbpf_sys::{self as sys, size_t};
use mitrace_stacks::Records;

type Handler<'a> = &'a mut dyn FnMut(&[u8]);

pub struct Ring {
    map: OwnedFd,
    buffer: NonNull<sys::ring_buffer>,
    /// libbpf's callback context. It points to a [`Handler`] for the length of a `consume`.
    handler: Box<Cell<*mut c_void>>,
}

// SAFETY: libbpf's ring buffer is tied to no thread, and `handler` is unused between calls.
unsafe impl Send for Ring {}

impl Ring {
    pub fn open(fd: RawFd) -> io::Result<Self> {
        // SAFETY: fcntl refuses a bad descriptor, and a new one is ours alone.
        let map = match unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 0) } {
            -1 => return Err(io::Error::last_os_error()),
            copy => unsafe { OwnedFd::from_raw_fd(copy) },
        };
        let handler = Box::new(Cell::new(ptr::null_mut::<c_void>()));
        let context = handler.as_ptr().cast();
        // SAFETY: the descriptor and the context live as long as the buffer.
        let buffer =
            unsafe { sys::ring_buffer__new(map.as_raw_fd(), Some(deliver), context, ptr::null()) };
        let buffer = NonNull::new(buffer).ok_or_else(io::Error::last_os_error)?;
        Ok(Self {
            map,
            buffer,
            handler,
        })
    }
}

impl Records for Ring {
    fn consume(&mut self, mut handler: Handler<'_>) {
        self.handler.set((&raw mut handler).cast());
        // SAFETY: the buffer is live, and `handler` outlasts the call.
        unsafe { sys::ring_buffer__consume(self.buffer.as_ptr()) };
    }
}

unsafe extern "C" fn deliver(context: *mut c_void, record: *mut c_void, size: size_t) -> c_int {
    // SAFETY: only `consume` gets here, having set the context; libbpf vouches for the record.
    unsafe {
        let handler = &mut **context.cast::<*mut Handler<'_>>();
        handler(slice::from_raw_parts(record.cast(), size as usize));
    }
    0
}

impl AsRawFd for Ring {
    fn as_raw_fd(&self) -> RawFd {
        self.map.as_raw_fd()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the buffer is live and is not used again.
        unsafe { sys::ring_buffer__free(self.buffer.as_ptr()) };
    }
}
