//! The pipeline: agent loop, gates, project set-up and host git.

pub mod agent;
pub mod git;
pub mod images;
pub mod job;
mod mirrors;
mod pattern;
pub mod pipeline;
pub mod prompts;
pub mod publish;
pub mod settings;
pub mod workspace;
