//! Pure decisions: a project's checks from its files, results from output, and findings from edits.
//!
//! Nothing here starts a process, opens a sandbox or reaches a network.

pub mod guardrails;
pub mod project;
pub mod results;
pub mod text;
