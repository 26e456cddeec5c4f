//! What is stored of one attempt at one case.

use std::path::Path;

use runner_record::event::{Outcome, word};
use runner_record::{ReasonCode, Run, Untrusted};
use serde::{Deserialize, Serialize};

use crate::layout::RUNS;
use crate::{Expect, ListedCase};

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
    pub(crate) fn new(listed: &ListedCase, attempt: u32) -> Self {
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
        self.run_dir = dir.file_name().map(|name| format!("{}/{}", RUNS, name.display()));
        self.lossy_prediction = str::from_utf8(patch).is_err();
    }
}
