//! `eval.json`: every attempt's grade, and the figures that follow from them.

use std::collections::BTreeMap;
use std::path::Path;

use runner_engine::settings::Settings;
use runner_record::event::{AutoFix, Budget, Outcome, Role, word};
use runner_record::run::words;
use runner_record::{ReasonCode, Run, Untrusted, sha256};
use serde::{Deserialize, Serialize};

use crate::{Comparison, Engine, Expect, Listed, Rate, Replies, Shard};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Resolved,
    Unresolved,
    RightAbstention,
    FailedToAbstain,
    /// The case has nothing to grade by.
    #[default]
    Ungraded,
    /// The sandbox, the model's server or the machine failed.
    Infrastructure,
    BadCase,
}

impl Grade {
    /// Unknown for an attempt that counts in no rate.
    pub fn is_right(self) -> Option<bool> {
        match self {
            Self::Resolved | Self::RightAbstention => Some(true),
            Self::Unresolved | Self::FailedToAbstain => Some(false),
            Self::Ungraded | Self::Infrastructure | Self::BadCase => None,
        }
    }

    pub(crate) fn resolved(self) -> Option<bool> {
        self.is_right().filter(|_| matches!(self, Self::Resolved | Self::Unresolved))
    }

    pub fn is_error(self) -> bool {
        matches!(self, Self::Infrastructure | Self::BadCase)
    }

    pub fn words(self) -> String {
        word(self).replace('_', " ")
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    pub instance_id: Untrusted,
    /// Counted from 1.
    pub attempt: u32,
    pub grade: Grade,
    pub resolved: Option<bool>,
    pub detail: Untrusted,
    pub expect: Expect,
    /// The engine's own verdict. Absent when there was no run.
    pub outcome: Option<Outcome>,
    pub reason_code: ReasonCode,
    pub model_calls: u32,
    pub tokens: u64,
    pub dollars: Option<f64>,
    pub duration_ms: u64,
    /// From the eval's folder.
    pub run_dir: Option<String>,
    pub grader_output: Untrusted,
    /// The patch is not UTF-8 and could not be put in git's binary form, so its prediction has some bytes replaced.
    pub lossy_prediction: bool,
    /// Whether `instance_id` is the case's own, and not its place in the file.
    pub named: bool,
    pub case_digest: String,
}

impl Attempt {
    pub(crate) fn new(listed: &Listed, attempt: u32) -> Self {
        Self {
            instance_id: listed.id.clone(),
            attempt,
            expect: listed.case.as_ref().map(|case| case.expect).unwrap_or_default(),
            dollars: Some(0.0),
            named: listed.named,
            case_digest: listed.digest.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn record(&mut self, run: &Run, dir: &Path, patch: &[u8]) {
        let (result, spending) = (run.result(), run.spending());
        (self.outcome, self.reason_code) = (Some(result.outcome), result.reason_code);
        (self.model_calls, self.tokens) = (spending.model_calls, spending.usage.total());
        (self.dollars, self.duration_ms) = (spending.dollars, spending.duration_ms);
        self.run_dir = dir.file_name().map(|name| format!("{}/{}", super::folder::RUNS, name.display()));
        self.lossy_prediction = str::from_utf8(patch).is_err();
    }
}

/// What must be the same for attempts to belong to one eval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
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

impl Setup {
    pub(crate) fn of(settings: &Settings, engine: &Engine) -> Self {
        let recorded = matches!(engine, Engine::Ours(Replies::Recorded | Replies::From(_)));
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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub attempts: usize,
    /// Of the graded attempts at cases that want a fix.
    pub resolved: Rate,
    /// Of the graded attempts that ended `verified`, those that are resolved.
    pub precision: Rate,
    /// Of the attempts at cases that want no patch.
    pub right_abstentions: Rate,
    /// Runs that ended `no_change` on a case that wants a fix.
    pub wrong_abstentions: usize,
    pub ungraded: usize,
    pub infrastructure_failures: usize,
    pub bad_cases: usize,
    pub not_run: usize,
    pub model_calls: u64,
    pub tokens: u64,
    /// Unknown when any call's price is.
    pub dollars: Option<f64>,
    /// The runs' own times, added up.
    pub duration_ms: u64,
}

impl Summary {
    pub fn of(attempts: &[&Attempt], planned: usize) -> Self {
        let all = || attempts.iter().copied();
        let graded = |grade| all().filter(|attempt| attempt.grade == grade).count();
        let wanting_fix = || all().filter(|attempt| attempt.expect == Expect::Fix);
        let total = |of: fn(&Attempt) -> u64| all().map(of).fold(0, u64::saturating_add);
        Self {
            attempts: attempts.len(),
            resolved: Rate::over(wanting_fix()),
            precision: Rate::over(all().filter(|attempt| attempt.outcome == Some(Outcome::Verified))),
            right_abstentions: Rate::over(all().filter(|attempt| attempt.expect != Expect::Fix)),
            wrong_abstentions: wanting_fix().filter(|it| it.outcome == Some(Outcome::NoChange)).count(),
            ungraded: graded(Grade::Ungraded),
            infrastructure_failures: graded(Grade::Infrastructure),
            bad_cases: graded(Grade::BadCase),
            not_run: planned.saturating_sub(attempts.len()),
            model_calls: total(|attempt| attempt.model_calls.into()),
            tokens: total(|attempt| attempt.tokens),
            dollars: all().try_fold(0.0, |sum, attempt| Some(sum + attempt.dollars?)),
            duration_ms: total(|attempt| attempt.duration_ms),
        }
    }

    pub fn figures(&self) -> Vec<(&'static str, String)> {
        vec![
            ("Resolved", self.resolved.describe()),
            ("Precision", self.precision.describe()),
            ("Right abstentions", self.right_abstentions.describe()),
            ("Wrong abstentions", self.wrong_abstentions.to_string()),
            ("Cost", words::dollars(self.dollars)),
            ("Model calls", words::thousands(self.model_calls)),
            ("Tokens", words::thousands(self.tokens)),
            ("Time in runs", words::duration(self.duration_ms)),
        ]
    }

    /// What counts in no rate, if there is any.
    pub fn counted_apart(&self) -> Option<String> {
        let counts = [
            (
                self.infrastructure_failures,
                words::count(self.infrastructure_failures, "infrastructure failure"),
            ),
            (self.bad_cases, words::count(self.bad_cases, "bad case")),
            (self.ungraded, format!("{} ungraded", self.ungraded)),
            (self.not_run, format!("{} not run", self.not_run)),
        ];
        let said: Vec<_> = counts.into_iter().filter(|(count, _)| *count > 0).map(|(_, said)| said).collect();
        (!said.is_empty()).then(|| said.join(", "))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub summary: Summary,
    pub comparison: Option<Comparison>,
    pub setup: Setup,
    /// The size and the digest of the whole set, of which a shard runs a part.
    pub cases: usize,
    pub cases_digest: String,
    pub shard: Option<Shard>,
    pub repeat: u32,
    pub attempts: Vec<Attempt>,
}

impl Report {
    pub(crate) const FORMAT: u32 = 1;

    pub(crate) fn new(setup: Setup, cases: &[Listed], shard: Option<Shard>, repeat: u32) -> Self {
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
    pub(crate) fn settle(&mut self) {
        self.attempts.sort_by(|a, b| (&a.instance_id, a.attempt).cmp(&(&b.instance_id, b.attempt)));
        let cases = self.shard.map_or(self.cases, |shard| {
            (self.cases + 1).saturating_sub(shard.index).div_ceil(shard.of.max(1))
        });
        let planned = cases.saturating_mul(self.repeat as usize);
        self.summary = Summary::of(&self.attempts.iter().collect::<Vec<_>>(), planned);
    }
}
