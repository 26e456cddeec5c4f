//! Pure decisions: a project's checks from its files, results from output, findings from edits, and the verdict.
//!
//! Nothing here starts a process, opens a sandbox or reaches a network.

pub mod guardrails;
pub mod literals;
pub mod project;
pub mod relevance;
pub mod results;
pub mod text;
pub mod verdict;
