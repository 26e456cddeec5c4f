//! Running one engine on a set of cases.

use std::path::{Path, PathBuf};

use runner_record::Failure;
use runner_record::run::words;

use super::ImproveProgress;
use super::candidate::CandidateEngine;
use super::progress::stopped;
use crate::{Attempt, Eval, ListedCase, TotalBudget};

pub(super) struct Score {
    pub attempt: Attempt,
    pub run_dir: PathBuf,
}

pub(super) struct Scorer<'a> {
    pub repeat: u32,
    pub jobs: usize,
    pub total_budget: &'a TotalBudget,
    pub progress: &'a dyn Fn(ImproveProgress),
}

impl Scorer<'_> {
    pub(super) async fn score(
        &self,
        engine: &CandidateEngine,
        cases: Vec<&ListedCase>,
        out: &Path,
    ) -> Result<Vec<Score>, Failure> {
        if cases.is_empty() {
            return Ok(Vec::new());
        }
        let name = out.file_name().unwrap_or_default().to_string_lossy().replace('-', ", ");
        (self.progress)(ImproveProgress::Note(format!(
            "Running {} ({name}).",
            words::count(cases.len(), "case")
        )));
        let eval = Eval {
            cases: &cases.into_iter().cloned().collect::<Vec<_>>(),
            shard: None,
            settings: &engine.settings,
            engine: &engine.engine,
            out: out.to_owned(),
            repeat: self.repeat,
            jobs: self.jobs,
            total_budget: self.total_budget,
            progress: &|step| (self.progress)(ImproveProgress::Eval(step)),
        };
        let report = Box::pin(eval.run()).await?;
        if report.summary.not_run > 0 {
            return Err(stopped());
        }
        let score = |attempt: Attempt| Score {
            run_dir: crate::run_dir(out, &attempt.instance_id, attempt.attempt),
            attempt,
        };
        Ok(report.attempts.into_iter().map(score).collect())
    }
}
