//! The pipeline: agent loop, gates, project set-up and host git.

pub mod agent;
pub mod git;
pub mod guardrails;
pub mod images;
mod pattern;
pub mod pipeline;
pub mod project;
pub mod publish;
pub mod results;
pub mod workspace;
