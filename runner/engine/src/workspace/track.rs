//! Following a sandbox's edits while it goes on working, for checkpoints.

use std::collections::BTreeMap;

use runner_record::{Failure, TreeId};
use runner_sandbox::{ChangedPath, RepoPath, Sandbox};

use super::Workspace;
use super::collect::{Basis, Collected, Drops, cache_marked_by};

type Paths = BTreeMap<RepoPath, ChangedPath>;

/// What is known of one sandbox's changes. It holds no ignored path, so a build's output is sifted once.
pub struct Tracker {
    basis: Basis,
    /// The paths that may be a part of the fix.
    kept: Paths,
    /// The files that mark a folder as a tool's output, which speak for later files there too.
    cache_marks: Paths,
    /// Reported by the sandbox, and not yet in a tree.
    pending: Paths,
}

impl Workspace {
    /// For a sandbox that [`Workspace::open`] gave at `from_tree`.
    pub async fn track(&self, from_tree: &TreeId) -> Result<Tracker, Failure> {
        let (kept, cache_marks, pending) = Default::default();
        Ok(Tracker { basis: self.basis(from_tree).await?, kept, cache_marks, pending })
    }

    /// As [`Workspace::collect`], or `None` if the fix has not changed since the last call. It kills no
    /// service, so its tree is for a checkpoint and never for a gate.
    pub async fn collect_live(
        &self,
        sandbox: &mut Sandbox,
        tracker: &mut Tracker,
    ) -> Result<Option<Collected>, Failure> {
        let Tracker { basis, kept, cache_marks, pending } = tracker;
        for change in sandbox.recent_changes().await? {
            if cache_marked_by(&change.path).is_some() {
                cache_marks.insert(change.path.clone(), change.clone());
            }
            pending.insert(change.path.clone(), change);
        }
        if pending.is_empty() {
            return Ok(None);
        }
        let mut all = kept.clone();
        all.extend(cache_marks.clone().into_iter().chain(pending.clone()));
        let mut drops = Drops::by_setup(basis);
        let sifted = self.sift(all.into_values().collect(), basis, &mut drops).await?;
        let sifted: Paths = sifted.into_iter().map(|change| (change.path.clone(), change)).collect();

        let mut collected = None;
        if sifted != *kept || pending.keys().any(|path| sifted.contains_key(path)) {
            let (paths, _) = self.worth_reading(sifted.values().cloned().collect(), &mut drops);
            let changes = sandbox.peek_changes(&paths).await?;
            collected = Some(self.assemble(changes, basis, &[] as &[&str], drops).await?);
        }
        (*kept, *pending) = (sifted, Paths::new());
        Ok(collected)
    }
}
