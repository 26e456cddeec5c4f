//! A suite that does not fit its time: the tests nearest the change run in its place, on both trees.

use runner_analysis::project::{Check, Job, nearest_tests};
use runner_record::event::{CheckEnd, CommandKind};
use runner_record::{Failure, TreeId};

use super::Checks;
use super::compare::Compared;
use super::edits::Edits;
use crate::git::Entry;
use crate::workspace::{Side, SplitJob};

impl Checks {
    pub(super) async fn compare_nearest(
        &self,
        surveys: &[SplitJob],
        tree: &TreeId,
        edits: &Edits,
    ) -> Result<Vec<Compared>, Failure> {
        let (mut compared, mut done) = (Vec::new(), Vec::new());
        for survey in surveys {
            for (step, _) in survey.tests().filter(|(_, seen)| seen.run.end == CheckEnd::TimedOut) {
                let (mut files, entries) =
                    (self.repo.files(&self.base_tree).await?, self.repo.entries(tree).await?);
                files.retain(|file| Entry::find(&entries, file.as_bytes()).is_some());
                let own = survey.steps.iter().map(|step| &step.check);
                let builds = own.take_while(|check| **check != step.check).cloned().collect();
                // A script of the project's own takes no list of tests, but its ecosystem's runner does.
                let fallbacks = (self.workspace.plan().fallbacks.iter())
                    .filter(|fallback| step.check.may_test(&fallback.dir, fallback.ecosystem))
                    .flat_map(|fallback| {
                        fallback.job.steps.iter().map(|test| (test, fallback.job.steps.clone()))
                    });
                let narrowed = [(&step.check, builds)]
                    .into_iter()
                    .chain(fallbacks)
                    .find_map(|(test, builds)| narrow(test, builds, &edits.paths, &files));
                let Some(job) = narrowed.filter(|job| !done.contains(job)) else { continue };
                let survey = self.workspace.checks().run_job(&self.base_tree, &job, Side::Base).await?;
                let all = self.compare_job(&survey, tree, edits).await?;
                compared.extend(all.into_iter().filter(|one| one.evidence.kind == CommandKind::Test));
                done.push(job);
            }
        }
        Ok(compared)
    }
}

/// What `others` build, and then the nearest tests of `test`.
fn narrow(test: &Check, mut others: Vec<Check>, changed: &[String], files: &[String]) -> Option<Job> {
    let leaves = test.leaves();
    let (at, nearest) =
        leaves.iter().enumerate().find_map(|(at, leaf)| Some((at, nearest_tests(leaf, changed, files)?)))?;
    others.extend(leaves[..at].iter().copied().cloned());
    others.retain(|check| check.kind == CommandKind::Build);
    others.push(nearest);
    Some(Job::new(others))
}
