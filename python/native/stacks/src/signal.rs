//! The registers that the kernel saves on the stack before it runs a signal handler.

use crate::event::{Registers, Sample};

/// `sp` is the stack pointer with which the handler returns. It points at a `ucontext_t`.
#[cfg(target_arch = "x86_64")]
pub fn saved_registers(sample: &Sample<'_>, sp: u64) -> Option<Registers> {
    const FIRST_REGISTER: u64 = 40;
    let saved = |index: u64| sample.word(sp.checked_add(FIRST_REGISTER + 8 * index)?);
    Some(Registers {
        fp: saved(10)?,
        sp: saved(15)?,
        ip: saved(16)?,
        lr: 0,
    })
}

/// `sp` is the stack pointer with which the handler returns. It points at a `siginfo_t`, which a
/// `ucontext_t` follows.
#[cfg(target_arch = "aarch64")]
pub fn saved_registers(sample: &Sample<'_>, sp: u64) -> Option<Registers> {
    const FIRST_REGISTER: u64 = 128 + 184;
    let saved = |index: u64| sample.word(sp.checked_add(FIRST_REGISTER + 8 * index)?);
    Some(Registers {
        fp: saved(29)?,
        lr: saved(30)?,
        sp: saved(31)?,
        ip: saved(32)?,
    })
}
