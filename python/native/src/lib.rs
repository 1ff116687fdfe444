//! The native half of mitrace.

mod stacks;

pub use stacks::Stacks;
