//! Running BPF iterators, over all of the host's tasks or over one process's.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use libbpf_sys as sys;

/// From Linux 6.1.
pub fn link_to_process(program: RawFd, pid: u32) -> io::Result<OwnedFd> {
    let mut which = sys::bpf_iter_link_info::default();
    which.task.pid = pid;
    let options = sys::bpf_link_create_opts {
        sz: size_of::<sys::bpf_link_create_opts>() as _,
        iter_info: &raw mut which,
        iter_info_len: size_of_val(&which) as u32,
        ..Default::default()
    };
    // SAFETY: `options` and `which` are valid for the call.
    owned(unsafe { sys::bpf_link_create(program, 0, sys::BPF_TRACE_ITER, &options) })
}

/// Adds what the link's program writes to `output`.
pub fn iterate(link: BorrowedFd<'_>, output: &mut Vec<u8>) -> io::Result<()> {
    // SAFETY: this call takes no pointers.
    let mut iterator = File::from(owned(unsafe { sys::bpf_iter_create(link.as_raw_fd()) })?);
    loop {
        match iterator.read_to_end(output) {
            // The kernel pauses after a million objects.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            result => return result.map(drop),
        }
    }
}

fn owned(result: i32) -> io::Result<OwnedFd> {
    if result < 0 {
        return Err(io::Error::from_raw_os_error(-result));
    }
    // SAFETY: libbpf has just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(result) })
}
