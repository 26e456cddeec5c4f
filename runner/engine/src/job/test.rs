//! `runner test`: the project's own tests, on the work tree as it is.

use runner_record::event::{
    BugReport, Decision, Event, Finding, Gate, GateResult, Observation, Outcome, Phase, Subject,
};
use runner_record::run::words;
use runner_record::{Failure, Untrusted};

use super::{Session, prepare};
use crate::git::{Mode, Source};
use crate::pipeline::{Halt, unless_interrupted};
use crate::workspace::{TestRun, Workspace};

const NAMED_FAILURES: usize = 200;

/// `show_output` is given the output of a set-up or of tests that fail.
pub async fn test(source: &Source, session: &mut Session, show_output: fn(&Untrusted)) -> Result<(), Halt> {
    let repo = session.obtain(source, None).await?;
    let (log, start) = (&session.log, repo.with_uncommitted().await?);
    let title = if start == repo.head() {
        "The project's tests"
    } else {
        "The project's tests, with uncommitted changes"
    };
    if repo.has_work_tree() && repo.entries(&start.tree).await?.iter().any(|it| it.mode == Mode::Submodule) {
        log.notice("submodules are tested at their recorded commits, without any change of yours");
    }
    let report = BugReport { title: Untrusted::new(title), ..BugReport::default() };
    let subject = Subject::new(Untrusted::new(repo.location()), report, start.clone());
    log.append(Event::SubjectRead(Box::new(subject)));
    let (workspace, _) = prepare(&repo, &start, session).await?;
    log.append(Event::PhaseStarted { phase: Phase::Validate });
    let (result, reason_code, reason) =
        unless_interrupted(&session.interruption, check(&workspace, show_output)).await?;
    let outcome = if result.passed { Outcome::Verified } else { Outcome::NeedsHuman };
    let findings = result.findings.clone();
    log.append(Event::GateChecked(Box::new(result)));
    log.append(Event::Decided(Decision {
        outcome,
        reason_code: reason_code.to_owned(),
        reason: Untrusted::new(reason),
        findings,
    }));
    Ok(())
}

/// The test gate's result, with a reason code and a reason.
async fn check(
    workspace: &Workspace,
    show_output: fn(&Untrusted),
) -> Result<(GateResult, &'static str, String), Failure> {
    let tree = &workspace.start().tree;
    let stopped = |code, reason: String| {
        Ok((GateResult::new(Gate::Test, tree, vec![Finding::judgment(Gate::Test, &reason)]), code, reason))
    };
    let state = workspace.setup_state().await?;
    if let Some(failed) = state.failure.filter(|_| !state.installed) {
        show_output(&failed.output);
        return stopped(
            "setup_failed",
            format!("set-up {}; give `setup` under [commands], or name a model with --model", ended(&failed)),
        );
    }
    let Some(run) = workspace.run_tests(tree).await? else {
        return stopped(
            "no_test_command",
            "no test command was found; give `test` under [commands], or name a model with --model".into(),
        );
    };
    let (code, reason) = verdict(&run);
    let mut findings = Vec::new();
    if code != "tests_passed" {
        show_output(&run.observation.output);
        let named = run.results.failures().into_iter().take(NAMED_FAILURES);
        findings
            .extend(named.map(|name| Finding::judgment(Gate::Test, format!("failed: {}", name.as_data()))));
        if findings.is_empty() {
            findings.push(Finding::judgment(Gate::Test, &reason));
        }
    }
    let (tests, after) = (Some(run.results.counts()), Some(run.observation));
    Ok((GateResult { tests, after, ..GateResult::new(Gate::Test, tree, findings) }, code, reason))
}

fn verdict(TestRun { observation, results }: &TestRun) -> (&'static str, String) {
    let counts = words::tests(results.counts()).unwrap_or_else(|| "the counts are unknown".to_owned());
    if observation.timed_out {
        (
            "tests_timed_out",
            "the tests ran out of time; the policy key limits.seconds raises the limit".to_owned(),
        )
    } else if results.ran_tests() == Some(false) {
        ("no_tests_ran", format!("no test ran: the command {}", ended(observation)))
    } else if results.green() {
        ("tests_passed", format!("the tests ran and none failed: {counts}"))
    } else {
        ("tests_failed", format!("the test command {}: {counts}", ended(observation)))
    }
}

fn ended(observation: &Observation) -> String {
    if observation.timed_out {
        "ran out of time".to_owned()
    } else {
        format!("ended with exit code {}", observation.exit_code)
    }
}
