//! A file held in memory, so that it outlasts its process, its name and its container.

use std::fs::{File, Metadata, OpenOptions};
use std::io::Write;
use std::ops::Deref;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::{Mmap, UncheckedAdvice};

/// Tells files apart, and a file from itself once it is overwritten.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl From<&Metadata> for FileId {
    fn from(file: &Metadata) -> Self {
        let modified = (file.mtime(), file.mtime_nsec());
        Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            modified,
        }
    }
}

/// A descriptor kept open. These take a quarter of the limit at most: perf events need the rest.
pub struct Kept(File);

static KEPT: AtomicU64 = AtomicU64::new(0);

impl Kept {
    pub fn new(file: File) -> Option<Self> {
        // SAFETY: sysconf has no preconditions.
        let allowed = unsafe { libc::sysconf(libc::_SC_OPEN_MAX) } as u64 / 4;
        let kept = Self(file);
        (KEPT.fetch_add(1, Relaxed) < allowed).then_some(kept)
    }

    pub fn path(&self) -> PathBuf {
        path_to(&self.0)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        KEPT.fetch_sub(1, Relaxed);
    }
}

pub struct MappedFile {
    bytes: Mmap,
    id: FileId,
    descriptor: Option<Kept>,
}

impl MappedFile {
    pub fn open(path: &Path) -> Option<Self> {
        Self::new(open_regular(path, 0)?)
    }

    pub fn holding(bytes: &[u8]) -> Option<Self> {
        Self::new(memory_file(bytes)?)
    }

    fn new(file: File) -> Option<Self> {
        let id = FileId::from(&file.metadata().ok()?);
        // SAFETY: the bytes are parsed as untrusted input, and only while `is_intact`.
        let bytes = unsafe { Mmap::map(&file) }.ok()?;
        Some(Self {
            bytes,
            id,
            descriptor: Kept::new(file),
        })
    }

    /// False once the file was overwritten in place, when reading it could raise SIGBUS.
    pub fn is_intact(&self) -> bool {
        let unchanged = |kept: &Kept| kept.0.metadata().is_ok_and(|now| self.id == (&now).into());
        self.descriptor.as_ref().is_none_or(unchanged)
    }

    /// Takes the pages read so far out of our resident set. They stay in the page cache.
    pub fn release_pages(&self) {
        // SAFETY: a shared mapping of a file reads the same afterwards.
        let _ = unsafe { self.bytes.unchecked_advise(UncheckedAdvice::DontNeed) };
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Opens a path that the target controls, and so might lead to a FIFO or a device.
pub fn open_regular(path: &Path, flags: i32) -> Option<File> {
    let place = open_place(path, flags)?;
    place
        .metadata()
        .ok()?
        .is_file()
        .then(|| File::open(path_to(&place)).ok())?
}

/// Gets hold of a file or directory without opening it.
pub fn open_place(path: &Path, flags: i32) -> Option<File> {
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_PATH | flags)
        .open(path)
        .ok()
}

fn path_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn memory_file(bytes: &[u8]) -> Option<File> {
    // SAFETY: the name is a C string. (glibc has a wrapper only from 2.27.)
    let fd = unsafe { libc::syscall(libc::SYS_memfd_create, c"elf".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: a new descriptor is ours alone.
    let mut file = (fd >= 0).then(|| unsafe { File::from_raw_fd(fd as i32) })?;
    file.write_all(bytes).ok()?;
    Some(file)
}
