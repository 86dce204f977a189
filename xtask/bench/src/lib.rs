//! What the benchmark programs share.

pub mod memory_server;
pub mod peer;
pub mod pods;
pub mod process;
