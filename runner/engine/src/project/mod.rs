//! How to set up, test and lint a repository, worked out from its files. Nothing here does I/O.

mod ecosystem;
mod files;
mod plan;

pub use ecosystem::Ecosystem;
pub use files::{Files, MAX_FILE_BYTES};
pub use plan::{Chosen, CommandOverrides, Plan};

/// The paths, among all of a tree's, whose contents [`detect`] reads.
pub fn wanted(_paths: &[String]) -> Vec<String> {
    Vec::new()
}

/// The commands for a repository, or for the project in its subfolder `focus`.
pub fn detect(_files: &Files, _focus: Option<&str>) -> Plan {
    Plan::default()
}
