//! Running the incumbent and a candidate on the same cases.

use std::path::{Path, PathBuf};

use runner_record::Failure;
use runner_record::run::words;

use super::candidate::Candidate;
use super::judge::Pairs;
use super::round::Standing;
use super::{Improve, Progress};
use crate::{Attempt, Eval, Listed};

pub(super) struct Score {
    pub attempt: Attempt,
    pub run_dir: PathBuf,
}

pub(super) struct Tried {
    pub training: Pairs,
    pub held_out: Pairs,
    /// The candidate's, which are the incumbent's if it is accepted.
    pub scores: Vec<Score>,
}

impl Tried {
    /// A regression could hide behind an attempt that has no grade.
    pub fn is_whole(&self) -> bool {
        let sides = [&self.training.before, &self.training.after, &self.held_out.after];
        sides.into_iter().flatten().all(|attempt| attempt.grade.is_right().is_some())
    }
}

fn attempts(scores: &[Score]) -> Vec<Attempt> {
    scores.iter().map(|score| score.attempt.clone()).collect()
}

impl Improve<'_> {
    pub(super) async fn score(
        &self,
        engine: &Candidate,
        cases: Vec<&Listed>,
        out: &Path,
    ) -> Result<Vec<Score>, Failure> {
        if cases.is_empty() {
            return Ok(Vec::new());
        }
        let name = out.file_name().unwrap_or_default().to_string_lossy().replace('-', ", ");
        self.say(format!("Running {} ({name}).", words::count(cases.len(), "case")));
        let eval = Eval {
            cases: &cases.into_iter().cloned().collect::<Vec<_>>(),
            shard: None,
            settings: &engine.settings,
            engine: &engine.engine,
            out: out.to_owned(),
            repeat: self.repeat,
            jobs: self.jobs,
            meter: self.meter,
            progress: &|step| (self.progress)(Progress::Eval(step)),
        };
        let report = Box::pin(eval.run()).await?;
        if report.summary.not_run > 0 {
            return Err(super::stopped());
        }
        let score = |attempt: Attempt| Score {
            run_dir: crate::run_dir(out, &attempt.instance_id, attempt.attempt),
            attempt,
        };
        Ok(report.attempts.into_iter().map(score).collect())
    }

    /// The cases that the incumbent has a grade on: those that were shown, and those that never were.
    pub(super) fn split(&self, standing: &Standing) -> (Vec<&Listed>, Vec<&Listed>) {
        let is_graded = |case: &&Listed| {
            standing
                .scores
                .iter()
                .any(|it| it.attempt.instance_id == case.id && it.attempt.grade.is_right().is_some())
        };
        self.sources
            .gradable()
            .into_iter()
            .filter(is_graded)
            .partition(|case| standing.shown.contains(&case.id))
    }

    pub(super) async fn try_out(
        &self,
        candidate: &Candidate,
        standing: &Standing,
        dir: &Path,
    ) -> Result<Tried, Failure> {
        let (shown, unseen) = self.split(standing);
        // These cases were picked for having failed, so by luck alone a second try would look like a gain.
        let again = self.score(&standing.incumbent, shown.clone(), &dir.join("incumbent-training")).await?;
        let mut scores = self.score(candidate, shown, &dir.join("candidate-training")).await?;
        let training = Pairs { before: attempts(&again), after: attempts(&scores) };
        let mut held_out = Pairs::default();
        // Each look at the held-out cases tells a little of them, so they are kept for a change that gains.
        if training.gains() {
            held_out.before = attempts(&standing.scores);
            held_out.before.retain(|attempt| unseen.iter().any(|case| case.id == attempt.instance_id));
            let more = self.score(candidate, unseen, &dir.join("candidate-unseen")).await?;
            held_out.after = attempts(&more);
            scores.extend(more);
        }
        Ok(Tried { training, held_out, scores })
    }
}
