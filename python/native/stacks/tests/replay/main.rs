//! Replays recorded samples, with no kernel and no root. gdb's stack of each is the truth.
#![cfg(target_arch = "x86_64")] // as the recordings are

mod host;
mod naming;
mod processes;
mod recording;
mod unwinding;
