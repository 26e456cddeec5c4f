//! The gates that are code. Each observes a tree for itself, in fresh sandboxes, and believes no model.

mod guard;
mod lint;
mod proof;
mod suite;

pub use guard::guard;
pub use proof::tests_alone;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use runner_record::event::{Finding, Gate, GateResult, Job, Observation};
use runner_record::{Failure, Untrusted};
use tokio::sync::OnceCell;

use super::Suite;
use super::machine::Check;
use crate::git::Repo;
use crate::workspace::{TestRun, Workspace};

const MAX_LOGGED_OUTPUT_BYTES: usize = 64_000;

pub struct Checks {
    pub repo: Repo,
    pub workspace: Workspace,
    job: Job,
    base_tree: String,
    suite: Suite,
    /// The runs that others are compared with, made once for each tree.
    reference_tests: Mutex<HashMap<String, Arc<OnceCell<Option<TestRun>>>>>,
    base_lint: OnceCell<Option<Observation>>,
}

/// A gate's result, with a count of its problems where two trees can be compared by one.
pub struct Judged {
    pub result: GateResult,
    problems: Option<usize>,
}

impl Checks {
    pub fn new(workspace: Workspace, job: Job, base_tree: &str, suite: Suite) -> Self {
        let (reference_tests, base_lint) = Default::default();
        let repo = workspace.repo().clone();
        Self { repo, workspace, job, base_tree: base_tree.into(), suite, reference_tests, base_lint }
    }

    /// Runs the base's tests ahead of need. A failure here is met again when they are asked for.
    pub async fn warm_up(&self) {
        let _ = self.reference(&self.base_tree).await;
    }

    async fn reference(&self, tree: &str) -> Result<Option<TestRun>, Failure> {
        self.cell(tree).get_or_try_init(|| self.workspace.run_tests(tree)).await.cloned()
    }

    fn cell(&self, tree: &str) -> Arc<OnceCell<Option<TestRun>>> {
        self.reference_tests.lock().entry(tree.into()).or_default().clone()
    }

    /// A fix need not mend what was broken before it, but an author should know what they build on.
    fn preexisting(&self, gate: Gate, message: String, others: &[Finding]) -> Finding {
        if self.job == Job::Gate && !others.iter().any(Finding::blocks) {
            Finding::judgment(gate, message)
        } else {
            Finding::warning(gate, message)
        }
    }
}

impl Judged {
    pub fn new(gate: Gate, tree: &str, findings: Vec<Finding>) -> Self {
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
