//! `eval.json`: every attempt's grade, and the figures that follow from them.

use std::collections::BTreeMap;

use runner_engine::settings::Settings;
use runner_record::event::{AutoFix, Budget, Role};
use runner_record::sha256;
use serde::{Deserialize, Serialize};

use crate::{Attempt, EngineUnderTest, EvalComparison, ListedCase, Replies, Shard, Summary};

/// What must be the same for attempts to belong to one eval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EvalSettings {
    /// The implementer's model.
    pub model: String,
    pub models: BTreeMap<Role, String>,
    /// The replies were recorded, so the figures say nothing of a model.
    pub replayed: bool,
    pub engine_version: String,
    pub prompts: BTreeMap<String, String>,
    pub budget: Budget,
    pub auto_fix: AutoFix,
}

impl EvalSettings {
    pub(crate) fn of(settings: &Settings, engine: &EngineUnderTest) -> Self {
        let recorded = matches!(engine, EngineUnderTest::Ours(Replies::Recorded | Replies::From(_)));
        let models: BTreeMap<_, String> =
            settings.models.iter().map(|(&role, model)| (role, model.name().into())).collect();
        Self {
            model: models.get(&Role::Implement).cloned().unwrap_or_else(|| "replay".into()),
            models,
            replayed: recorded || settings.models.values().any(|model| model.is_replay()),
            engine_version: env!("CARGO_PKG_VERSION").into(),
            prompts: settings.prompts.digests(),
            budget: settings.budget,
            auto_fix: settings.auto_fix.over(AutoFix::default()),
        }
    }

    /// The name of the first field that differs.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let (ours, theirs) = (serde_json::json!(self), serde_json::json!(other));
        ours.as_object()?.iter().find(|(name, value)| theirs[name] != **value).map(|(name, _)| name.clone())
    }
}

/// The contents of `eval.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EvalReport {
    pub format: u32,
    pub summary: Summary,
    pub comparison: Option<EvalComparison>,
    pub setup: EvalSettings,
    /// The size and the digest of the whole set, of which a shard runs a part.
    pub cases: usize,
    pub cases_digest: String,
    pub shard: Option<Shard>,
    pub repeat: u32,
    pub attempts: Vec<Attempt>,
}

impl EvalReport {
    pub(crate) const FORMAT: u32 = 1;

    pub(crate) fn new(setup: EvalSettings, cases: &[ListedCase], shard: Option<Shard>, repeat: u32) -> Self {
        let all: Vec<_> = cases.iter().map(|case| (&case.id, &case.digest)).collect();
        Self {
            format: Self::FORMAT,
            summary: Summary::default(),
            comparison: None,
            setup,
            cases: cases.len(),
            cases_digest: sha256(serde_json::json!(all).to_string().as_bytes()),
            shard,
            repeat,
            attempts: Vec::new(),
        }
    }

    /// Puts the attempts in order, and works the figures out again.
    pub(crate) fn summarize(&mut self) {
        self.attempts.sort_by(|a, b| (&a.instance_id, a.attempt).cmp(&(&b.instance_id, b.attempt)));
        let cases = self.shard.map_or(self.cases, |shard| {
            (self.cases + 1).saturating_sub(shard.index).div_ceil(shard.of.max(1))
        });
        let planned = cases.saturating_mul(self.repeat as usize);
        self.summary = Summary::of(&self.attempts.iter().collect::<Vec<_>>(), planned);
    }
}
