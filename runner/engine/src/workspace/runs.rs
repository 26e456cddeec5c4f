//! Every run that was made of a job on a tree, so that none is made twice, in this run or the next.

use std::collections::HashMap;
use std::sync::Arc;

use runner_analysis::project::Check;
use runner_record::event::CheckEnd;
use runner_record::{Failure, TreeId, Untrusted, sha256};
use runner_sandbox::ChangeSet;

use super::cache::RESULTS;
use super::{Seen, Workspace};

/// A check in its place in a job.
#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    pub check: Check,
    /// The chosen command that it is, or is a part of.
    pub origin: Untrusted,
    /// It ran out of time on the base, so it is not started again.
    pub is_skipped: bool,
}

/// A result for each step that was started.
pub type JobRun = Vec<Option<Seen>>;

/// Whose results may come from an earlier run, and are kept for a later one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Base,
    Head,
}

#[derive(Default)]
pub(super) struct Runs(parking_lot::Mutex<HashMap<String, Arc<tokio::sync::Mutex<Vec<JobRun>>>>>);

impl Runs {
    fn of(&self, tree: &TreeId, steps: &[Step]) -> (String, Arc<tokio::sync::Mutex<Vec<JobRun>>>) {
        let steps: Vec<_> = steps
            .iter()
            .map(|step| (&step.check.script, &step.check.env, step.check.kind, step.is_skipped))
            .collect();
        let key = sha256(serde_json::json!([tree, steps]).to_string().as_bytes());
        (key.clone(), self.0.lock().entry(key).or_default().clone())
    }
}

impl Workspace {
    /// All the runs of `steps` on `tree`, after making as many as it takes to have `at_least`.
    pub async fn runs(
        &self,
        tree: &TreeId,
        steps: &[Step],
        side: Side,
        at_least: usize,
    ) -> Result<Vec<JobRun>, Failure> {
        let (key, entry) = self.runs.of(tree, steps);
        let mut runs = entry.lock().await;
        if side == Side::Head {
            runs.retain(|run| !is_kept(run));
        }
        // Under `--audit` checks run with other variables, and are there to be watched.
        let is_shared = side == Side::Base && !self.launcher.settings().audit;
        let cache = self.cache.as_ref().filter(|_| is_shared && runs.len() < at_least);
        let name = match cache {
            Some(_) => format!("{}-{key:.32}", self.cache_key(&self.plan, &self.start.tree).await?),
            None => String::new(),
        };
        let unread = cache.filter(|_| runs.is_empty()).inspect(|cache| cache.remove_old_results());
        if let Some((mut kept, _)) = unread.and_then(|cache| cache.read::<Vec<JobRun>>(RESULTS, &name))
            && kept.iter().all(|run| run.len() == steps.len())
        {
            // A kept failure would excuse one on the head, so it holds only for the very snapshot that gave it.
            let is_green = kept.iter().flatten().flatten().all(|seen| seen.run.end == CheckEnd::Passed);
            if is_green || self.plan.setup.is_empty() || self.setup_state_at(tree).await?.cached {
                kept.iter_mut().flatten().flatten().for_each(|seen| seen.run.sandbox = None);
                *runs = kept;
            }
        }
        let had = runs.len();
        while runs.len() < at_least {
            let run = self.run_steps(tree, steps, side, runs.first()).await?;
            runs.push(run);
        }
        if let Some(cache) = cache.filter(|_| runs.len() > had && !runs.iter().any(is_kept)) {
            cache.write(RESULTS, &name, &*runs);
        }
        Ok(runs.clone())
    }

    /// Replaces results from an earlier run with a fresh one, and says whether there were any.
    pub async fn renew(&self, tree: &TreeId, steps: &[Step]) -> Result<bool, Failure> {
        let (_, entry) = self.runs.of(tree, steps);
        let mut runs = entry.lock().await;
        let had_any = runs.iter().any(is_kept);
        if had_any {
            *runs = vec![self.run_steps(tree, steps, Side::Base, None).await?];
        }
        Ok(had_any)
    }

    async fn run_steps(
        &self,
        tree: &TreeId,
        steps: &[Step],
        side: Side,
        first: Option<&JobRun>,
    ) -> Result<JobRun, Failure> {
        let timed_out = |at: usize| {
            first.is_some_and(|run| run[at].as_ref().is_some_and(|seen| seen.run.end == CheckEnd::TimedOut))
        };
        let is_run = |at: usize| !steps[at].is_skipped && !timed_out(at);
        let checks: Vec<_> = (0..steps.len()).filter(|at| is_run(*at)).map(|at| &steps[at].check).collect();
        let mut seen = self.run_job(tree, &checks, side, &ChangeSet::default()).await?;
        // `runner test` has only the one tree.
        if side == Side::Base || *tree == self.start.tree {
            self.explain_refusals(tree, &checks, side, &mut seen).await?;
        }
        let mut seen = seen.into_iter();
        Ok((0..steps.len()).map(|at| is_run(at).then(|| seen.next()).flatten()).collect())
    }
}

fn is_kept(run: &JobRun) -> bool {
    run.iter().flatten().any(|seen| seen.run.sandbox.is_none())
}
