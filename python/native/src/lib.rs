//! The native half of mitrace.
