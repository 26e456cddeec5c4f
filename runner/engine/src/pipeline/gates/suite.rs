//! The test gate: the project's own tests show no failure that the base did not have.

use std::path::Path;

use runner_record::event::{Finding, Gate, Job};
use runner_record::run::words::count;
use runner_record::{Failure, Untrusted};

use super::{Checks, Judged, some_of};
use crate::git::Mode;
use crate::pipeline::Suite;
use crate::workspace::TestRun;
use runner_analysis::results::{Comparison, compare};

/// The second is for a test that failed only in the first.
const MAX_RERUNS: usize = 2;

impl Checks {
    /// `origin` is the last tree that a person wrote, and `after_rounds` says whether a model's fix
    /// rounds lie between it and `tree`.
    pub async fn tests(&self, tree: &str, origin: &str, after_rounds: bool) -> Result<Judged, Failure> {
        let (Some(base), Some(mut head)) =
            (self.reference(&self.base_tree).await?, self.workspace.run_tests(tree).await?)
        else {
            return Ok(Judged::new(Gate::Test, tree, vec![self.without_suite()]));
        };
        let mut comparison = compare(&base.results, &head.results);
        let mut flaky = Vec::new();
        for _ in 0..MAX_RERUNS {
            // A timeout or a failed build would only repeat itself.
            let may_be_flaky = !head.observation.timed_out && head.results.ran_tests() != Some(false);
            let new = &comparison.new_failures;
            if !may_be_flaky || new.is_empty() || new.iter().any(|test| flaky.contains(test)) {
                break;
            }
            let Some(again) = self.workspace.run_tests(tree).await? else { break };
            flaky.append(&mut comparison.new_failures);
            (comparison, head) = (compare(&base.results, &again.results), again);
        }
        flaky.retain(|test| !comparison.new_failures.contains(test));
        if tree == origin {
            let _ = self.cell(tree).set(Some(head.clone()));
        }

        let mut findings = failures(&base, &head, &comparison);
        if head.results.ran_tests() != Some(false) {
            findings.extend(self.lost_tests(&comparison, &head, origin, after_rounds).await?);
        }
        findings.extend(self.blind_spots(tree, &comparison).await?);
        if !flaky.is_empty() {
            findings
                .push(Finding::warning(Gate::Test, format!("failed once, then passed: {}", some_of(&flaky))));
        }
        if !comparison.preexisting.is_empty() {
            let (how_many, which) =
                (count(comparison.preexisting.len(), "failure"), some_of(&comparison.preexisting));
            findings.push(self.preexisting(
                Gate::Test,
                format!("the base has {how_many} too: {which}"),
                &findings,
            ));
        }

        let mut judged = Judged::new(Gate::Test, tree, findings)
            .observed(Some(&base.observation), Some(&head.observation));
        let mut counts = head.results.counts();
        counts.preexisting = counts.failed.map(|failed| failed.min(comparison.preexisting.len() as u32));
        (judged.result.tests, judged.result.flaky) = (Some(counts), flaky);
        judged.problems = match head.results.ran_tests() {
            Some(true) => Some(comparison.new_failures.len() + lost(&comparison).len()),
            // No test running is worse than any number failing.
            Some(false) => Some(usize::MAX),
            None => None,
        };
        Ok(judged)
    }

    /// What the change touches that the two runs cannot speak for.
    async fn blind_spots(&self, tree: &str, comparison: &Comparison) -> Result<Vec<Finding>, Failure> {
        let left_out = &self.workspace.plan().left_out;
        if left_out.is_empty() && comparison.preexisting.is_empty() {
            return Ok(Vec::new());
        }
        let changed = self.repo.differences(&self.base_tree, tree).await?;
        let is_touched =
            |dir: &&String| changed.iter().any(|(path, _)| Path::new(&path.lossy()).starts_with(dir));
        let untested = left_out.iter().filter(is_touched).map(|dir| {
            let message = format!(
                "the change touches {dir}, a project whose own tests were not run; give --repo that folder, \
                 or set `test` under [commands]"
            );
            Finding::judgment(Gate::Test, message)
        });
        let moved =
            changed.iter().find(|(_, entry)| entry.as_ref().is_some_and(|it| it.mode == Mode::Submodule));
        let moved = moved.filter(|_| !comparison.preexisting.is_empty()).map(|(path, _)| {
            let message = format!(
                "the base was tested with the new {} too, so its failures may be that submodule's",
                path.lossy()
            );
            Finding::warning(Gate::Test, message)
        });
        let is_cut_short = !comparison.preexisting.is_empty() && self.workspace.plan().stops_at_a_failure();
        let hidden = is_cut_short.then(|| {
            let message = "the test command stops at a failure that the base has too, so later tests may not \
                           have run; set `test` under [commands] to one that runs them all";
            Finding::judgment(Gate::Test, message)
        });
        Ok(untested.chain(moved).chain(hidden).collect())
    }

    fn without_suite(&self) -> Finding {
        match self.suite {
            Suite::Absent(why) => Finding::warning(Gate::Test, format!("no test suite was run: {why}")),
            Suite::Known | Suite::Unrunnable => Finding::judgment(
                Gate::Test,
                "the project seems to have tests, but no way to run them was found; set `test` under [commands]",
            ),
        }
    }

    /// An author may retire a test. A first implementation is sent back to restore it, and a fix round
    /// that loses one has broken its orders.
    async fn lost_tests(
        &self,
        since_base: &Comparison,
        head: &TestRun,
        origin: &str,
        after_rounds: bool,
    ) -> Result<Vec<Finding>, Failure> {
        let finding = |make: fn(Gate, String) -> Finding, tests: Vec<Untrusted>| {
            let message =
                format!("{} vanished or became skipped: {}", count(tests.len(), "test"), some_of(&tests));
            (!tests.is_empty()).then(|| make(Gate::Test, message))
        };
        if self.job != Job::Gate {
            // A crash loses the tests that come after it, and that is mended with the crash.
            let ordered = after_rounds && since_base.new_failures.is_empty();
            let make = if ordered { Finding::judgment } else { Finding::mechanical };
            return Ok(finding(make, lost(since_base)).into_iter().collect());
        }
        let authors = if after_rounds { self.reference(origin).await? } else { None };
        let by_rounds =
            authors.map(|authors| lost(&compare(&authors.results, &head.results))).unwrap_or_default();
        let by_author = lost(since_base).into_iter().filter(|test| !by_rounds.contains(test)).collect();
        let make = if since_base.new_failures.is_empty() { Finding::judgment } else { Finding::mechanical };
        Ok(finding(make, by_rounds).into_iter().chain(finding(Finding::warning, by_author)).collect())
    }
}

fn lost(comparison: &Comparison) -> Vec<Untrusted> {
    [comparison.vanished.as_slice(), &comparison.newly_skipped].concat()
}

fn failures(base: &TestRun, head: &TestRun, comparison: &Comparison) -> Vec<Finding> {
    let none_ran = |run: &TestRun| run.results.ran_tests() == Some(false);
    if none_ran(head) {
        return vec![if none_ran(base) {
            Finding::judgment(Gate::Test, "the test command ran no test, with the change or without it")
        } else {
            Finding::mechanical(Gate::Test, "the test command ran no test with the change")
        }];
    }
    if comparison.indistinguishable {
        let message = "the tests fail with the change and without it, and the failures cannot be told apart";
        return vec![Finding::judgment(Gate::Test, message)];
    }
    let new = &comparison.new_failures;
    let message = format!("{}: {}", count(new.len(), "new failure"), some_of(new));
    (!new.is_empty()).then(|| Finding::mechanical(Gate::Test, message)).into_iter().collect()
}
