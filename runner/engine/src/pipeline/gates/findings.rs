//! The test and lint gates: the verdict on each of the project's checks, in words.

use std::path::Path;

use runner_analysis::project::Ecosystem;
use runner_analysis::verdict::{Gap, Regression, Verdict, passes_a_test, why_unfinished};
use runner_record::event::{
    CheckEnd, CheckRun, CommandKind, Finding, Gate, NotChecked, RunKind, TestCounts, TestStatus,
};
use runner_record::run::words::count;
use runner_record::{Failure, TreeId, Untrusted};

use super::compare::{Compared, Comparison};
use super::{Checks, Judged, some_of};
use crate::git::Mode;
use crate::pipeline::Suite;
use crate::workspace::closest_checks;

const MAX_DIAGNOSTICS: usize = 50;

impl Checks {
    /// `after_rounds` says whether a model's fix rounds have had a hand in `tree`.
    pub(super) async fn judge(
        &self,
        gate: Gate,
        tree: &TreeId,
        comparison: &Comparison,
        after_rounds: bool,
    ) -> Result<Judged, Failure> {
        let own: Vec<_> = comparison.checks.iter().filter(|one| one.evidence.kind.gate() == gate).collect();
        let on_head = || own.iter().filter(|one| !one.evidence.base_version);
        let mut findings: Vec<_> =
            own.iter().flat_map(|one| blockers(gate, one, comparison, after_rounds)).collect();
        if gate == Gate::Test {
            findings.extend(self.untested(tree, comparison, findings.is_empty()).await?);
        }
        let gather = |list: fn(&Compared) -> &Vec<Untrusted>| {
            on_head().flat_map(|one| list(one)).cloned().collect::<Vec<_>>()
        };
        let (old, flaky, rewritten) = (
            gather(|one| &one.judgment.old),
            gather(|one| &one.judgment.flaky),
            gather(|one| &one.evidence.rewritten),
        );
        if !rewritten.is_empty() {
            let message = format!(
                "the change renames, rewrites or removes {}: {}",
                count(rewritten.len(), "old test"),
                some_of(&rewritten)
            );
            findings.push(Finding::warning(gate, message));
        }
        if !flaky.is_empty() {
            findings.push(Finding::warning(
                gate,
                format!("flaky with the change and without it: {}", some_of(&flaky)),
            ));
        }
        if !old.is_empty() {
            let message = match gate {
                Gate::Lint => format!("the base has {} too", count(old.len(), "lint problem")),
                _ => format!("the base has {} too: {}", count(old.len(), "failure"), some_of(&old)),
            };
            // A fix need not mend what was broken before it, but an author should know what they build on.
            let is_authors = self.job == RunKind::Gate && !findings.iter().any(Finding::blocks);
            findings.push(if is_authors {
                Finding::judgment(gate, message)
            } else {
                Finding::warning(gate, message)
            });
        }

        let mut judged = Judged::new(gate, tree, findings);
        let result = &mut judged.result;
        let ran = || on_head().filter(|one| one.evidence.kind != CommandKind::Setup && one.after.is_some());
        let blocks = |one: &&&Compared| one.judgment.verdict.blocks(one.evidence.kind);
        let answered = |one: &&&Compared| one.judgment.verdict == Verdict::Pass;
        if let Some(telling) =
            ran().find(blocks).or_else(|| ran().rfind(answered)).or_else(|| ran().next_back())
        {
            let observed =
                |seen: &Option<crate::workspace::CheckResult>| seen.as_ref()?.observation(&telling.check);
            (result.before, result.after) = (observed(&telling.before), observed(&telling.after));
        }
        if gate == Gate::Test {
            let runs: Vec<_> = on_head().filter_map(|one| one.evidence.head.last()).collect();
            let counts = total(&runs);
            result.tests = (!runs.is_empty()).then_some(TestCounts {
                preexisting: counts.failed.map(|failed| failed.min(old.len() as u32)),
                ..counts
            });
        }
        let known = self.workspace.plan().not_checked.iter().filter(|(kind, _)| kind.gate() == gate);
        result.not_checked =
            own.iter().flat_map(|one| not_checked(one)).chain(known.map(|(_, one)| one.clone())).collect();
        let unreached = comparison.unreached.iter().filter(|check| check.kind.gate() == gate);
        let why = Untrusted::new("the change does not reach its project");
        result.not_checked.extend(unreached.map(|check| check.not_checked(why.clone())));
        result.checks = own.iter().map(|one| one.evidence.clone()).collect();
        (result.flaky, result.not_triggered) = (flaky, comparison.not_triggered.clone());
        judged.problems = problems(&own);
        Ok(judged)
    }

    /// Where the changed code has tests, some of them must pass: on the base, or else all of one check on the head.
    async fn untested(
        &self,
        tree: &TreeId,
        comparison: &Comparison,
        is_clean: bool,
    ) -> Result<Vec<Finding>, Failure> {
        let plan = self.workspace.plan();
        let is_touched =
            |dir: &&String| comparison.edits.paths.iter().any(|path| Path::new(path).starts_with(dir));
        let left_out = plan.left_out.iter().filter(is_touched).map(|dir| {
            format!("the change touches {dir}, a project whose own tests were not run; give --repo that folder, or set `test` under [commands]")
        });
        let mut findings: Vec<_> = left_out.map(|message| Finding::judgment(Gate::Test, message)).collect();
        let tests: Vec<_> =
            comparison.checks.iter().filter(|one| one.evidence.kind == CommandKind::Test).collect();
        let files = self.repo.files(&self.base_tree).await?;
        let tested: Vec<_> =
            comparison.edits.paths.iter().filter(|path| plan.parts.may_have_tests(path, &files)).collect();
        // The tests of a project that the change does not reach say nothing of it.
        let has_own_tests = plan
            .jobs
            .iter()
            .flat_map(|job| &job.steps)
            .any(|step| step.kind == CommandKind::Test && !comparison.unreached.contains(step));
        if tests.is_empty() {
            findings.push(match self.suite {
                _ if tested.is_empty() => Finding::warning(Gate::Test, "no test suite was run: the changed files lie outside every project"),
                Suite::Absent(why) => Finding::warning(Gate::Test, format!("no test suite was run: {why}")),
                Suite::Known if has_own_tests => Finding::warning(Gate::Test, "no test suite was run: CI runs none for these files"),
                Suite::Known | Suite::Unrunnable => Finding::judgment(
                    Gate::Test,
                    "the project seems to have tests, but no way to run them was found; set `test` under [commands]",
                ),
            });
        }
        let works = |one: &&&Compared| {
            one.evidence.base.iter().any(passes_a_test)
                || one.evidence.head.iter().any(|run| run.end == CheckEnd::Passed && passes_a_test(run))
        };
        for path in tested.into_iter().filter(|_| is_clean) {
            let nearest = closest_checks(&tests, |one| &one.check, path, Ecosystem::of_file(path));
            if let Some(first) = nearest.first().filter(|_| !nearest.iter().copied().any(|one| works(&one))) {
                let why = first
                    .evidence
                    .base
                    .first()
                    .and_then(why_unfinished)
                    .unwrap_or_else(|| Untrusted::new("it ran no test that passes"));
                findings.push(Finding::judgment(
                    Gate::Test,
                    format!("no test of {path} passes here. {}: {}", quoted(first), why.as_data()),
                ));
                break;
            }
        }
        if tests.iter().any(|one| !one.judgment.old.is_empty()) {
            let changed = self.repo.differences(&self.base_tree, tree).await?;
            let moved =
                changed.iter().find(|(_, entry)| entry.as_ref().is_some_and(|it| it.mode == Mode::Submodule));
            let message = |path: String| {
                format!(
                    "the base was tested with the new {path} too, so its failures may be that submodule's"
                )
            };
            findings.extend(moved.map(|(path, _)| Finding::judgment(Gate::Test, message(path.lossy()))));
        }
        Ok(findings)
    }
}

pub(super) fn blockers(
    gate: Gate,
    one: &Compared,
    comparison: &Comparison,
    after_rounds: bool,
) -> Vec<Finding> {
    let check = quoted(one);
    let fails = |run: &CheckRun| matches!(run.end, CheckEnd::Failed | CheckEnd::Stopped { .. });
    match &one.judgment.verdict {
        Verdict::Worse(regressions) if one.evidence.base_version => {
            let altered =
                comparison.edits.paths.iter().filter(|path| {
                    comparison.edits.settings.contains(path) || one.check.scripts.contains(path)
                });
            let mut altered: Vec<_> = altered.map(Untrusted::new).collect();
            altered.extend(altered.is_empty().then(|| one.evidence.source.clone()));
            let first = regressions_of(gate, one, regressions, false)
                .into_iter()
                .next()
                .map(|finding| finding.message)
                .unwrap_or_default();
            let message = format!(
                "the change alters {}, and {check} as the base has it does not pass: {}",
                some_of(&altered),
                first.as_data()
            );
            vec![Finding::judgment(gate, message)]
        }
        Verdict::Worse(regressions) => regressions_of(gate, one, regressions, after_rounds),
        Verdict::Unknown(_)
            if comparison.added.contains(&one.evidence.origin) && one.evidence.head.iter().any(fails) =>
        {
            vec![Finding::mechanical(gate, format!("the change adds {check}, which fails"))]
        }
        Verdict::Unknown(Gap::Inconclusive(why)) if one.evidence.kind == CommandKind::Test => {
            let message = format!(
                "old and new failures of {check} cannot be told apart: {}. Set `test` under [commands] to a command that runs and names every test",
                why.as_data()
            );
            vec![Finding::judgment(gate, message)]
        }
        Verdict::Unknown(Gap::NotRun) => {
            vec![Finding::judgment(gate, format!("{check} was not run on both trees"))]
        }
        Verdict::Pass | Verdict::Unknown(Gap::CannotRun(_) | Gap::Inconclusive(_)) => Vec::new(),
    }
}

pub(super) fn regressions_of(
    gate: Gate,
    one: &Compared,
    regressions: &[Regression],
    after_rounds: bool,
) -> Vec<Finding> {
    let (mut failed, mut not_loaded, mut lost, mut findings) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let check = if one.evidence.kind == CommandKind::Setup {
        format!("the set-up step {}", quoted(one))
    } else {
        quoted(one)
    };
    for regression in regressions {
        match regression {
            Regression::Test(name) => failed.push(name.clone()),
            Regression::NotLoaded(name) => not_loaded.push(name.clone()),
            Regression::Lost(name) => lost.push(name.clone()),
            Regression::Diagnostic(_) if findings.len() >= MAX_DIAGNOSTICS => {}
            Regression::Diagnostic(found) => {
                let message = format!("{} ({check})", found.message.as_data());
                findings.push(Finding::mechanical(gate, message).at(found.file.as_data(), found.line));
            }
            Regression::Command(why) => findings
                .push(Finding::mechanical(gate, format!("{check} fails with the change: {}", why.as_data()))),
        }
    }
    let sometimes = if one.evidence.head.iter().any(|run| run.end == CheckEnd::Passed) {
        " in some runs, and in none on the base"
    } else {
        ""
    };
    let listed = |names: &[Untrusted], noun, what: &str| {
        (!names.is_empty()).then(|| format!("{}{what}: {}", count(names.len(), noun), some_of(names)))
    };
    findings
        .extend(listed(&failed, "new failure", sometimes).map(|message| Finding::mechanical(gate, message)));
    findings.extend(
        listed(&not_loaded, "test file", " did not load").map(|message| Finding::mechanical(gate, message)),
    );
    // A first implementation is sent back to restore a test. A fix round that loses one has broken its orders.
    let make = if after_rounds && findings.is_empty() { Finding::judgment } else { Finding::mechanical };
    findings.extend(listed(&lost, "test", " vanished or became skipped").map(|message| make(gate, message)));
    findings
}

fn not_checked(one: &Compared) -> Vec<NotChecked> {
    let why = match &one.judgment.verdict {
        Verdict::Unknown(Gap::CannotRun(why)) => Some(why.clone()),
        Verdict::Unknown(Gap::Inconclusive(why)) => {
            Some(Untrusted::new(format!("it gives no answer on the base: {}", why.as_data())))
        }
        Verdict::Pass | Verdict::Worse(_) | Verdict::Unknown(Gap::NotRun) => None,
    };
    let file = |name: &Untrusted| NotChecked {
        check: Untrusted::new(format!("the tests in {}", name.as_data())),
        ..one.check.not_checked(Untrusted::new("they do not load on the base either"))
    };
    match why {
        Some(why) => vec![one.check.not_checked(why)],
        None => one.judgment.not_loaded.iter().map(file).collect(),
    }
}

/// The runners' counts together. They are unknown if no output could be read, or some was cut.
pub fn total(runs: &[&CheckRun]) -> TestCounts {
    let all: Vec<_> = runs.iter().filter_map(|run| run.tests.as_ref()).collect();
    if all.is_empty() || runs.iter().any(|run| run.cut) {
        return TestCounts::default();
    }
    let sum = |part: fn(&runner_record::event::TestEvidence) -> u32| {
        Some(all.iter().map(|tests| part(tests)).fold(0, u32::saturating_add))
    };
    let not_loaded = sum(|tests| {
        tests.cases.values().flatten().filter(|status| **status == TestStatus::NotLoaded).count() as u32
    });
    let (passed, failed, skipped) =
        (sum(|tests| tests.passed), sum(|tests| tests.failed), sum(|tests| tests.skipped));
    TestCounts {
        passed,
        failed,
        skipped,
        preexisting: None,
        not_loaded: not_loaded.filter(|count| *count > 0),
    }
}

/// A count by which two trees can be compared, where every problem is one that can be counted.
fn problems(checks: &[&Compared]) -> Option<usize> {
    let mut problems = 0_usize;
    for one in checks {
        let Verdict::Worse(regressions) = &one.judgment.verdict else { continue };
        // No test running is worse than any number failing.
        if one.evidence.kind == CommandKind::Test
            && one.evidence.head.iter().all(|run| matches!(run.end, CheckEnd::CouldNotRun { .. }))
        {
            return Some(usize::MAX);
        } else if regressions.iter().any(|one| matches!(one, Regression::Command(_))) {
            return None;
        }
        problems += regressions.len();
    }
    Some(problems)
}

fn quoted(one: &Compared) -> String {
    format!("`{}`", one.evidence.check.one_line(120).as_data())
}
