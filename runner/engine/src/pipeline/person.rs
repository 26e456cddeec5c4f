use async_trait::async_trait;
use runner_record::Untrusted;
use runner_record::event::Finding;

use super::machine::Answer;
use crate::publish::PullDraft;

/// Someone at a terminal. A run that has none ends `needs_human` wherever it would have asked.
#[async_trait]
pub trait Person: Send + Sync {
    async fn decide(&self, question: &Question) -> Answer;

    async fn approve(&self, draft: &PullDraft) -> bool;
}

pub struct Question {
    /// Why automation stopped, in the engine's own words.
    pub why: String,
    pub findings: Vec<Finding>,
    pub diff: Untrusted,
    /// What the failing command printed.
    pub output: Option<Untrusted>,
    pub may_fix: bool,
}
