//! Finding failed runs, and deciding which cases the proposer may learn from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use runner_engine::job::{self, Bug, Destination};
use runner_record::event::RunKind;
use runner_record::run::RunState;
use runner_record::{Failure, Run, Untrusted, folder, sha256};
use runner_remote::github::IssueRef;

use super::candidate::Candidate;
use super::round::Standing;
use super::trace::Trace;
use super::{Improve, Progress, Workflow};
use crate::{Case, Listed};

const MAX_TRACES: usize = 20;
const MAX_DEPTH: usize = 6;

#[derive(Default)]
pub struct Sources {
    /// Run folders, evals, or folders that hold either.
    pub folders: Vec<PathBuf>,
    pub issues: Vec<IssueRef>,
    pub workflow: Option<Workflow>,
    pub cases: Vec<Listed>,
    /// Never shown to the proposer, even where they fail.
    pub held_out: Vec<Listed>,
    /// The files that the cases came from.
    pub case_files: Vec<PathBuf>,
}

impl Sources {
    /// A case that both lists have is held out.
    pub(super) fn gradable(&self) -> Vec<&Listed> {
        let mut ids = BTreeSet::new();
        let all = self.held_out.iter().chain(&self.cases);
        all.filter(|it| it.case.as_ref().is_ok_and(Case::is_gradable) && ids.insert(&it.id)).collect()
    }

    /// What must stay out of the proposer's sandbox.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &Path> {
        let cases = self.held_out.iter().chain(&self.cases).flat_map(|listed| &listed.case);
        self.case_files.iter().map(PathBuf::as_path).chain(cases.flat_map(Case::paths))
    }
}

fn is_run_of(listed: &Listed, run: &Run) -> bool {
    let report = run.subject().map(|subject| &subject.report);
    listed.case.as_ref().is_ok_and(|case| Some(&case.report()) == report)
}

impl Improve<'_> {
    /// The failed runs of every source but the gradable cases.
    pub(super) async fn gather(&self, incumbent: &Candidate) -> Result<Vec<Trace>, Failure> {
        let gathered = self.out.join("gathered");
        if let Some(workflow) = &self.sources.workflow {
            self.run_workflow(workflow, &gathered.join("workflow")).await?;
        }
        for issue in &self.sources.issues {
            if self.meter.stop().is_cancelled() {
                return Err(super::stopped());
            }
            let destination = Destination::Under(gathered.clone());
            let mut session = self.meter.start(RunKind::Fix, destination, incumbent.settings.clone())?;
            (self.progress)(Progress::Run(&session.log));
            let ended =
                Box::pin(job::fix(Bug::Issue { issue: issue.clone(), source: None }, &mut session)).await;
            let run = session.close(ended).await?;
            if let (None, Some(failure)) = (run.subject(), run.failure()) {
                return Err(failure.clone());
            }
        }
        let ungradable =
            self.sources.cases.iter().filter(|it| !it.case.as_ref().is_ok_and(Case::is_gradable));
        self.score(incumbent, ungradable.collect(), &gathered.join("ungraded")).await?;

        let mut traces = failed_runs(self.sources.folders.iter().chain([&gathered]));
        let found = traces.len();
        traces.retain(|trace| !self.sources.held_out.iter().any(|case| is_run_of(case, &trace.run)));
        if traces.len() < found {
            self.say(format!(
                "Leaving out {} of the runs, which are of held-out cases.",
                found - traces.len()
            ));
        }
        Ok(traces)
    }

    /// The runs to show in this round. Their cases are marked as shown, and are never held out again.
    pub(super) fn traces(&self, standing: &mut Standing) -> Result<Vec<Trace>, Failure> {
        let is_held = |id: &Untrusted| self.sources.held_out.iter().any(|case| case.id == *id);
        let wrong = standing.scores.iter().filter(|score| score.attempt.grade.is_right() == Some(false));
        let by_digest: BTreeMap<_, _> =
            wrong.map(|score| (sha256(score.attempt.instance_id.as_data().as_bytes()), score)).collect();
        let mut failing: Vec<_> =
            by_digest.into_values().filter(|it| !is_held(&it.attempt.instance_id)).collect();
        failing.sort_by_key(|score| !standing.shown.contains(&score.attempt.instance_id));
        if self.sources.held_out.is_empty() {
            // A third stay unseen, and one at least where no passing case can show a regression.
            let none_passes = failing.len() == self.sources.gradable().len();
            let unseen = (failing.len() / 3).max(usize::from(none_passes && failing.len() > 1));
            failing.truncate(failing.len() - unseen);
        }
        let mut traces = Vec::new();
        for score in failing.into_iter().take(MAX_TRACES) {
            traces.push(Trace { run: Run::open(&score.run_dir)?, grade: Some(score.attempt.grade) });
        }
        traces.extend(standing.given.iter().take(MAX_TRACES - traces.len()).cloned());
        let shown = self.sources.cases.iter().filter(|case| traces.iter().any(|it| is_run_of(case, &it.run)));
        standing.shown.extend(shown.map(|case| case.id.clone()));
        Ok(traces)
    }
}

/// The newest first. An eval's grade outranks the run's own verdict.
fn failed_runs<'a>(folders: impl Iterator<Item = &'a PathBuf>) -> Vec<Trace> {
    let walk = |folder| walkdir::WalkDir::new(folder).max_depth(MAX_DEPTH).into_iter().flatten();
    let (mut grades, mut dirs) = (BTreeMap::new(), Vec::new());
    for file in folders.flat_map(walk) {
        let Some(dir) = file.path().parent() else { continue };
        if file.file_name() == folder::EVENTS {
            dirs.push(dir.to_owned());
        } else if file.file_name() == crate::REPORT {
            let attempts = crate::open(dir).into_iter().flat_map(|report| report.attempts);
            grades.extend(attempts.map(|it| (crate::run_dir(dir, &it.instance_id, it.attempt), it.grade)));
        }
    }
    dirs.sort_by_cached_key(|dir| std::cmp::Reverse(runner_record::log::started_ms(dir)));
    let mut ids = BTreeSet::new();
    let failed = |dir: &PathBuf| {
        let run =
            Run::open(dir).ok().filter(|run| run.state() == RunState::Closed && run.subject().is_some())?;
        let (grade, result) =
            (grades.get(dir).copied().filter(|grade| grade.is_right().is_some()), run.result());
        let is_right = grade.and_then(crate::Grade::is_right).unwrap_or(result.outcome.passed());
        let counts = matches!(run.start().job, RunKind::Fix | RunKind::Gate) && !crate::was_stopped(&run);
        (counts && !is_right && ids.insert(run.start().run_id.clone())).then_some(Trace { run, grade })
    };
    dirs.iter().filter_map(failed).take(MAX_TRACES).collect()
}
