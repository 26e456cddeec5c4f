//! Which parts of a change its proof needs, found by running the reproduction without them.

use std::time::{Duration, Instant};

use runner_analysis::verdict::material::{self, Setting};
use runner_analysis::verdict::proof::runs_to_clear;
use runner_record::event::{Claim, Finding, Gate, Repeats};
use runner_record::{Failure, TreeId, Untrusted};
use runner_sandbox::{Change, ChangeSet};

use super::super::{Checks, some_of};
use super::{bytes, is_listed};

const MAX_REVERTS: usize = 8;
const TIME_FOR_REVERTS: Duration = Duration::from_secs(30);

/// A reproduction that was seen to fail on `unfixed` and to pass on `fixed`.
pub(super) struct Proved<'a> {
    pub unfixed: &'a TreeId,
    pub fixed: &'a TreeId,
    pub claim: &'a Claim,
    pub command: &'a Untrusted,
    pub repeats: Repeats,
}

impl Checks {
    /// A blocker if tests and their data are all that it needs, and otherwise a warning for each part that it does not.
    pub(super) async fn needs(&self, proved: &Proved<'_>) -> Result<Vec<Finding>, Failure> {
        let (material, is_old) = self.test_material(proved).await?;
        let paths: Vec<_> = material.0.keys().map(|path| path.lossy()).collect();
        if !paths.is_empty() {
            let without_source = self.repo.tree_with(proved.unfixed, &material).await?;
            let is_enough = without_source == *proved.fixed || self.passes(&without_source, proved).await?;
            if is_enough && !(is_old && material::is_about_a_test(&self.report, &paths)) {
                let message = format!(
                    "the reproduction needs only tests and their data, and no fix: {}. List such files in test_files, \
                     and make it fail on the wrong behaviour",
                    some_of(&paths.iter().map(Untrusted::new).collect::<Vec<_>>())
                );
                return Ok(vec![Finding::mechanical(Gate::Proof, message)]);
            }
        }
        let patch = self.repo.patch(proved.unfixed, proved.fixed).await?;
        let mut hunks = material::hunks(&patch);
        hunks.retain(|hunk| material::is_code(&hunk.path) && !paths.contains(&hunk.path));
        let (started, mut findings) = (Instant::now(), Vec::new());
        for hunk in hunks.iter().take(if hunks.len() > 1 { MAX_REVERTS } else { 0 }) {
            if started.elapsed() > TIME_FOR_REVERTS {
                break;
            }
            if let Ok(rest) = self.repo.apply_patch(proved.unfixed, &hunk.left_out_of(&patch)).await
                && self.passes(&rest, proved).await?
            {
                let message = "the reproduction passes without this part of the change";
                findings.push(Finding::warning(Gate::Proof, message).at(&hunk.path, Some(hunk.line)));
            }
        }
        Ok(findings)
    }

    async fn passes(&self, tree: &TreeId, proved: &Proved<'_>) -> Result<bool, Failure> {
        for _ in 0..runs_to_clear(&proved.repeats) {
            if self.reproduce(tree, proved.command, "reproduction with a part left out").await?.seen.exit_code
                != 0
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The tests, fixtures and test data among what the proof took for the fix, and whether the base had any of them.
    async fn test_material(&self, proved: &Proved<'_>) -> Result<(ChangeSet, bool), Failure> {
        let whole = self.repo.changes(&self.base_tree, proved.fixed).await?;
        let is_test =
            |path: &str| is_listed(proved.claim, path) || runner_analysis::guardrails::is_test_path(path);
        let tests = whole
            .0
            .iter()
            .filter(|(path, _)| is_test(&path.lossy()))
            .map(|(_, change)| String::from_utf8_lossy(bytes(change)));
        let claimed = [Some(proved.command), proved.claim.test_patch.as_ref()]
            .into_iter()
            .flatten()
            .map(|text| text.as_data().into());
        let tests = tests.chain(claimed).collect::<Vec<_>>().join("\n");

        let mut fix = self.repo.changes(proved.unfixed, proved.fixed).await?;
        let undone = self.repo.changes(proved.fixed, &self.base_tree).await?;
        let is_new = |path: &_| undone.0.get(path) == Some(&Change::Deleted);
        let edits_code = fix
            .0
            .keys()
            .any(|path| !is_new(path) && material::is_code(&path.lossy()) && !is_test(&path.lossy()));
        let setting = Setting { tests: &tests, report: &self.report, edits_code };
        fix.0.retain(|path, _| setting.serves_tests(&path.lossy(), is_new(path)));
        let is_old = fix.0.keys().any(|path| !is_new(path));
        Ok((fix, is_old))
    }
}
