//! What a change does to its own judge: to the checks' scripts and settings, and to the old tests.

use runner_analysis::guardrails::{self, FileEdit, TestEdits, is_test_path};
use runner_analysis::project::{Check, Job};
use runner_analysis::verdict;
use runner_record::event::{CheckEvidence, Claim, TestStatus};
use runner_record::{Failure, TreeId, Untrusted};

use super::baseline::Baseline;
use super::tests_alone::{is_listed, tests_alone};
use crate::workspace::{JobCheck, Side};

pub(super) struct Edits {
    /// Of every file that differs from the base.
    pub paths: Vec<String>,
    /// Those in which test or lint settings differ.
    pub settings: Vec<String>,
    pub tree: TreeId,
    pub claim: Option<Claim>,
    tests: TestEdits,
}

impl Edits {
    pub async fn read(baseline: &Baseline, tree: &TreeId, claim: Option<&Claim>) -> Result<Self, Failure> {
        let (repo, base) = (baseline.workspace.repo(), &baseline.tree);
        let differences = repo.differences(base, tree).await?;
        let paths: Vec<_> = differences.iter().map(|(path, _)| path.as_bytes()).collect();
        let versions =
            repo.read_many(base, &paths).await?.into_iter().zip(repo.read_many(tree, &paths).await?);
        let edit = |(path, (old, new)): (&&[u8], (Option<Vec<u8>>, _))| FileEdit {
            path: String::from_utf8_lossy(path).into_owned(),
            original: old.clone(),
            old,
            new,
        };
        let files: Vec<_> = paths.iter().zip(versions).map(edit).collect();
        Ok(Self {
            paths: files.iter().map(|file| file.path.clone()).collect(),
            settings: files
                .iter()
                .filter(|file| guardrails::alters_settings(file))
                .map(|file| file.path.clone())
                .collect(),
            tree: tree.clone(),
            claim: claim.cloned(),
            tests: TestEdits::new(&files),
        })
    }

    /// Whether the change alters a check's script or settings. A script that holds the change's own tests does
    /// not count if it `names_tests`, since a loss there shows by name.
    pub fn alter(&self, check: &Check, names_tests: bool) -> bool {
        let holds_tests =
            |path: &str| names_tests && self.claim.as_ref().is_some_and(|claim| is_listed(claim, path));
        !self.settings.is_empty()
            || check.scripts.iter().any(|path| self.paths.contains(path) && !holds_tests(path))
    }

    /// The changed tree with the base's settings and the base's scripts for `job`, and perhaps the base's tests.
    pub async fn with_base_scripts(
        &self,
        baseline: &Baseline,
        job: &Job,
        and_tests: bool,
    ) -> Result<TreeId, Failure> {
        let mut undone = baseline.workspace.repo().changes(&self.tree, &baseline.tree).await?;
        undone.0.retain(|path, _| {
            let path = path.lossy();
            self.settings.contains(&path)
                || job.steps.iter().any(|step| step.scripts.contains(&path))
                || and_tests && is_test_path(&path)
        });
        baseline.workspace.repo().tree_with(&self.tree, &undone).await
    }

    /// The lost tests that the change itself renames or rewrites. Those are lost without its other edits too.
    /// An author may also delete or skip a test, which a model may not.
    pub async fn rewritten(
        &self,
        baseline: &Baseline,
        evidence: &CheckEvidence,
        steps: &[JobCheck],
        at: usize,
    ) -> Result<Vec<Untrusted>, Failure> {
        let mut lost = verdict::lost_tests(evidence);
        let has = |runs: &[runner_record::event::CheckRun], name: &Untrusted, wanted: &[TestStatus]| {
            let mut cases = runs.iter().flat_map(|run| &run.tests).flat_map(|tests| &tests.cases);
            cases.any(|(case, statuses)| {
                verdict::family(case.as_data()) == name.as_data()
                    && statuses.iter().any(|status| wanted.contains(status))
            })
        };
        if self.claim.is_some() {
            lost.retain(|name| {
                !has(&evidence.head, name, &[TestStatus::Skipped]) && self.tests.replace(name.as_data())
            });
        }
        let (mut rewritten, lost): (Vec<_>, Vec<_>) =
            lost.into_iter().partition(|name| self.tests.remove_inline(name.as_data()));
        if lost.is_empty() {
            return Ok(rewritten);
        }
        let (repo, base) = (baseline.workspace.repo(), &baseline.tree);
        let claimed = match &self.claim {
            Some(claim) => {
                tests_alone(repo, base, &self.tree, &Claim { test_files: Vec::new(), ..claim.clone() })
                    .await?
                    .ok()
            }
            None => None,
        };
        let mut tests = repo.changes(base, &self.tree).await?;
        tests.0.retain(|path, _| is_test_path(&path.lossy()) && !self.settings.contains(&path.lossy()));
        let tests_alone = repo.tree_with(claimed.as_ref().unwrap_or(base), &tests).await?;
        if tests_alone != *base
            && let Some(seen) = baseline
                .workspace
                .checks()
                .runs(&tests_alone, steps, Side::Head, 1)
                .await?
                .swap_remove(0)
                .swap_remove(at)
        {
            let mut there = CheckEvidence { head: vec![seen.run], ..evidence.clone() };
            there.base = baseline
                .workspace
                .checks()
                .runs(base, steps, Side::Base, 1)
                .await?
                .into_iter()
                .filter_map(|mut run| Some(run.swap_remove(at)?.run))
                .collect();
            // A test that only fails to load there may still be hidden by the source.
            if !matches!(verdict::judge(&there).verdict, verdict::Verdict::Worse(all) if all.iter().any(|one| matches!(one, verdict::Regression::NotLoaded(_))))
            {
                let lost_there = verdict::lost_tests(&there);
                rewritten.extend(lost.into_iter().filter(|name| lost_there.contains(name)));
            }
        }
        Ok(rewritten)
    }
}
