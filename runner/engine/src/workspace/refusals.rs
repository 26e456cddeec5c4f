//! Finding out which host a red check wanted.
//!
//! A check with no network is not told of the proxy, so its requests fail unseen. One more run, with the
//! proxy's variables, has them refused by name. That run only ever says why a check gave no answer.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use runner_analysis::project::Check;
use runner_record::event::CheckEnd;
use runner_record::{Failure, TreeId};
use runner_sandbox::Sandbox;

use super::{Seen, Side, Workspace};

#[derive(Default)]
pub(super) struct Refusals {
    /// The sandboxes of red jobs that may have tried the network.
    suspects: Mutex<HashSet<u32>>,
    /// How each step of a job ended with the proxy; empty where nothing was refused. Every repeat of the job is
    /// explained by the same run.
    ends: Mutex<HashMap<String, Vec<CheckEnd>>>,
}

impl Refusals {
    pub async fn note(&self, sandbox: &mut Sandbox, seen: &[Seen]) -> Result<(), Failure> {
        if seen.iter().any(is_red) && sandbox.may_have_missed_the_proxy().await? {
            self.suspects.lock().insert(sandbox.id());
        }
        Ok(())
    }
}

impl Workspace {
    /// Marks the steps that gave no answer because a host was refused. Their results stay as they were seen.
    pub(super) async fn explain_refusals(
        &self,
        tree: &TreeId,
        steps: &[&Check],
        side: Side,
        seen: &mut [Seen],
    ) -> Result<(), Failure> {
        let Some(last_red) = seen.iter().rposition(is_red) else { return Ok(()) };
        if !seen[last_red].run.sandbox.is_some_and(|id| self.refusals.suspects.lock().contains(&id)) {
            return Ok(());
        }
        let scripts: Vec<_> = steps.iter().map(|check| (&check.script, &check.env)).collect();
        let key = serde_json::json!([tree, scripts]).to_string();
        let known = self.refusals.ends.lock().get(&key).cloned();
        let ends = match known {
            Some(ends) => ends,
            None => self.run_with_proxy(tree, &steps[..=last_red], side).await?,
        };
        for (seen, end) in seen.iter_mut().zip(&ends) {
            if let (CheckEnd::Stopped { .. } | CheckEnd::CouldNotRun { .. }, CheckEnd::CouldNotRun { .. }) =
                (&seen.run.end, end)
            {
                seen.run.end = end.clone();
            }
        }
        self.refusals.ends.lock().insert(key, ends);
        Ok(())
    }

    async fn run_with_proxy(
        &self,
        tree: &TreeId,
        steps: &[&Check],
        side: Side,
    ) -> Result<Vec<CheckEnd>, Failure> {
        let _core = self.cores.acquire().await;
        self.log
            .notice("a check failed and may have wanted the network, so it runs once more to name the host");
        let mut sandbox = self.open_for_check(tree, "naming refused hosts").await?;
        sandbox.show_proxy();
        let seen = self.run_in(&mut sandbox, tree, steps, side).await?;
        let was_refused = sandbox.gateway().has_refused();
        sandbox.close().await;
        Ok(seen.into_iter().filter(|_| was_refused).map(|seen| seen.run.end).collect())
    }
}

/// A step that ran out of time would only do so again.
fn is_red(seen: &Seen) -> bool {
    !matches!(seen.run.end, CheckEnd::Passed | CheckEnd::TimedOut)
}
