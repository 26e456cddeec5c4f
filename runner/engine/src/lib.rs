//! The pipeline: agent loop, gates, project set-up and host git.

pub mod agent;
pub mod eval;
pub mod git;
pub mod guardrails;
pub mod images;
pub mod improve;
pub mod job;
mod mirrors;
mod pattern;
pub mod pipeline;
pub mod project;
pub mod prompts;
pub mod publish;
pub mod results;
pub mod settings;
mod text;
pub mod workspace;
