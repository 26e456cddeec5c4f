//! The gates that are code. Each observes a tree for itself, in fresh sandboxes, and believes no model.

mod compare;
mod edits;
mod findings;
mod guard;
mod proof;
mod slow;

pub use findings::total;
pub use guard::guard;
pub use proof::tests_alone;

use std::sync::Arc;

use parking_lot::Mutex;
use runner_analysis::project;
use runner_record::event::{BugReport, Claim, CommandKind, Finding, Gate, GateResult, Observation, RunKind};
use runner_record::{Failure, TreeId, Untrusted};

use self::compare::Comparison;
use self::edits::Edits;
use super::Suite;
use super::machine::Check;
use crate::git::Repo;
use crate::workspace::{self, Workspace};

const MAX_LOGGED_OUTPUT_BYTES: usize = 64_000;

pub struct Checks {
    pub repo: Repo,
    pub workspace: Workspace,
    job: RunKind,
    base_tree: TreeId,
    report: BugReport,
    suite: Suite,
    skipped: Vec<Gate>,
    /// One job may hold both tests and lint, so both gates draw on one comparison.
    latest: Mutex<Option<Latest>>,
    /// What the change in the latest tree reaches, with that tree.
    reached: Mutex<(TreeId, Vec<String>)>,
}

/// A tree, its claim, and what came of comparing it with the base.
type Latest = (TreeId, Option<Claim>, Arc<Comparison>);

/// A gate's result, with a count of its problems where two trees can be compared by one.
pub struct Judged {
    pub result: GateResult,
    problems: Option<usize>,
}

impl Checks {
    pub fn new(
        workspace: Workspace,
        job: RunKind,
        base_tree: &TreeId,
        report: BugReport,
        suite: Suite,
        skipped: Vec<Gate>,
    ) -> Self {
        let repo = workspace.repo().clone();
        Self {
            repo,
            workspace,
            job,
            base_tree: base_tree.clone(),
            report,
            suite,
            skipped,
            latest: Mutex::default(),
            reached: Mutex::default(),
        }
    }

    /// The test gate or the lint gate. `after_rounds` says whether a model's fix rounds have had a hand in `tree`.
    pub async fn check(
        &self,
        gate: Gate,
        tree: &TreeId,
        claim: Option<&Claim>,
        after_rounds: bool,
    ) -> Result<Judged, Failure> {
        self.judge(gate, tree, &*self.comparison(tree, claim).await?, after_rounds).await
    }

    /// What may mend the lint problems of `tree`: the failing linters' own fixes, or else the project's formatters.
    pub async fn formatters(
        &self,
        tree: &TreeId,
        claim: Option<&Claim>,
    ) -> Result<Vec<project::Check>, Failure> {
        let comparison = self.comparison(tree, claim).await?;
        let failing =
            comparison.checks.iter().filter(|one| one.is_worse()).flat_map(|one| one.check.leaves());
        let fixes: Vec<_> = failing
            .filter_map(|leaf| Some(project::Check { script: leaf.fix.clone()?, ..leaf.clone() }))
            .collect();
        let own = self.workspace.plan().format.iter();
        Ok(if fixes.is_empty() {
            own.map(|one| project::Check::plain(CommandKind::Format, &one.script(), "")).collect()
        } else {
            fixes
        })
    }

    /// The paths whose projects a change calls for. There are none where the plan is not cut down to some.
    pub async fn reach(&self, tree: &TreeId) -> Result<Vec<String>, Failure> {
        let parts = &self.workspace.plan().parts;
        if parts.is_scoped && self.reached.lock().0 != *tree {
            let paths = workspace::affected_paths(&self.repo, parts, &self.base_tree, tree).await?;
            *self.reached.lock() = (tree.clone(), paths);
        }
        Ok(self.reached.lock().1.clone())
    }

    /// The folders of the projects that the change in `tree` does not reach.
    async fn idle(&self, tree: &TreeId) -> Result<Vec<String>, Failure> {
        let (parts, paths) = (&self.workspace.plan().parts, self.reach(tree).await?);
        let idle =
            parts.projects.iter().filter(|it| parts.is_scoped && !paths.iter().any(|path| it.holds(path)));
        Ok(idle.map(|project| project.dir.clone()).collect())
    }

    async fn comparison(&self, tree: &TreeId, claim: Option<&Claim>) -> Result<Arc<Comparison>, Failure> {
        let known =
            self.latest.lock().clone().filter(|(own, claimed, _)| own == tree && claimed.as_ref() == claim);
        if let Some((.., comparison)) = known {
            return Ok(comparison);
        }
        let comparison = Arc::new(self.compare(tree, Edits::read(self, tree, claim).await?).await?);
        *self.latest.lock() = Some((tree.clone(), claim.cloned(), comparison.clone()));
        Ok(comparison)
    }
}

impl Judged {
    pub fn new(gate: Gate, tree: &TreeId, findings: Vec<Finding>) -> Self {
        Self { result: GateResult::new(gate, tree, findings), problems: None }
    }

    fn observed(mut self, before: Option<&Observation>, after: Option<&Observation>) -> Self {
        let clipped = |seen: &Observation| Observation {
            output: seen.output.clipped(MAX_LOGGED_OUTPUT_BYTES),
            command: seen.command.clone(),
            tree: seen.tree.clone(),
            ..*seen
        };
        (self.result.before, self.result.after) = (before.map(clipped), after.map(clipped));
        self
    }

    pub fn check(&self) -> Check {
        if self.result.passed {
            Check::Passed
        } else if self.result.findings.iter().any(|finding| finding.blocks() && !finding.auto_fixable) {
            Check::Judgment
        } else {
            Check::Mechanical { problems: self.problems }
        }
    }
}

/// `a, b and 3 more`.
fn some_of(names: &[Untrusted]) -> String {
    const SHOWN: usize = 10;
    let shown: Vec<_> =
        names.iter().take(SHOWN).map(|name| name.one_line(200).as_data().to_owned()).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
