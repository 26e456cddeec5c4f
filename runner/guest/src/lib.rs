//! The static program that runs as PID 1 inside every sandbox, and the formats that it shares with the host.
//!
//! The guest knows nothing of policies, repositories or models: the host sends it plain instructions.

pub mod archive;
#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(target_os = "linux")]
pub mod probe;
pub mod protocol;
mod remove;

pub use remove::remove_tree;
