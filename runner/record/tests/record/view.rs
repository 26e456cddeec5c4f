//! The result and the summary, for runs of every shape.

use runner_record::event::*;
use runner_record::folder::{REPORT, RESULT, SUMMARY};
use runner_record::observer::{Options, Verdicts};
use runner_record::report::Page;
use runner_record::run::State;
use runner_record::{Failure, Run};
use serde_json::{Value, json};

use crate::sample::{Sample, alone, assert_fails, failures, text, write_log};

/// The result and the summary of a run, which must verify.
fn sealed(sample: &Sample) -> (Value, String) {
    let dir = sample.seal();
    assert_eq!(failures(&dir, &sample.options()), "");
    let read = |name| std::fs::read_to_string(dir.join(name)).unwrap();
    assert!(read(REPORT).contains("What needs a person"));
    (serde_json::from_str(&read(RESULT)).unwrap(), read(SUMMARY))
}

#[track_caller]
fn assert_fields(result: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(result.get(field), Some(value), "{field}");
    }
}

#[test]
fn a_verified_fix() {
    let (result, summary) = sealed(&Sample::fixed());
    assert_fields(
        &result,
        json!({
            "outcome": "verified", "parent": null, "pull_request": null, "exit_code": 0, "format": 1,
            "files_changed": ["src/stats.py", "tests/test_mean.py"], "findings": [], "waived": [],
            "tests": { "passed": 41, "failed": 0, "skipped": 1, "preexisting": 0 },
            "model_calls": 8, "fix_rounds": { "review": 1, "test": 0, "lint": 0, "ci": 0 },
            "tokens": { "input": 32_000, "output": 1200, "cache_read": 24_000, "cache_write": 0 },
        }),
    );
    for line in [
        "# Verified: Keep the fraction in `mean`",
        "`mean` divides with `//`, so every result is rounded down.",
        "- After review: Use `/`, and test it.",
        "- ✓ **Tests** (`python3 -m unittest`): 41 passed, 0 failed, 1 skipped",
        "- – **Lint**: not run: no linter was found",
        "AssertionError: 1 != 1.5",
        "## Changes (2 files, +4 −1)",
        "- `a.out`: a new binary",
    ] {
        assert!(summary.lines().any(|found| found == line), "{line}\n{summary}");
    }
}

#[test]
fn a_run_that_failed_before_it_had_a_subject() {
    let mut sample = Sample::new(Job::Fix);
    sample.events[1] =
        Event::Failed(Failure::input("no_such_issue", "there is no such issue").hint("check it"));
    let (result, summary) = sealed(&sample);
    let tests = json!({ "passed": null, "failed": null, "skipped": null, "preexisting": null });
    assert_fields(
        &result,
        json!({ "outcome": "error", "reason_code": "no_such_issue", "exit_code": 2, "tests": tests }),
    );
    assert!(
        summary.starts_with("# Error: runner fix\n\nthere is no such issue\n\nHint: check it\n"),
        "{summary}"
    );
}

#[test]
fn a_test_run() {
    let mut sample = Sample::new(Job::Test);
    sample.set_up();
    sample.tests();
    sample.decide(Outcome::Verified, Vec::new());
    let (result, summary) = sealed(&sample);
    assert_fields(&result, json!({ "outcome": "verified", "files_changed": [], "model_calls": 0 }));
    assert!(summary.contains("41 passed") && !summary.contains("Review"), "{summary}");
}

#[test]
fn a_run_that_died_after_its_decision_is_not_verified() {
    let sample = Sample::fixed();
    let dir = sample.folder();
    let log = write_log(&dir, &sample.events);
    assert_eq!(Run::open(&dir).unwrap().state(), State::Running);
    assert_eq!(failures(&dir, &Options { closed: false, ..alone() }), "");
    drop(log);

    let run = Run::open(&dir).unwrap();
    let result = run.result();
    assert_eq!(
        (run.state(), result.outcome, &*result.reason_code),
        (State::Crashed, Outcome::Error, "crashed")
    );
    assert_eq!((result.exit_code(), run.head()), (3, Some(&sample.head)));
    assert!(run.summary_markdown().starts_with("# Error"));
    let page = Page { run: &run, patch: b"", verdicts: &Verdicts::default(), comparison: None };
    assert!(page.render().contains("without closing its log"));
    assert_fails(&dir, &alone(), "chain", "not closed");
}

#[test]
fn a_failure_to_publish_is_an_error_and_leaves_the_decision_standing() {
    let mut sample = Sample::fixed();
    sample.phase(Phase::Publish);
    sample.events.push(Event::Failed(Failure::service("github", "GitHub is down")));
    assert_fields(&sealed(&sample).0, json!({ "outcome": "error", "exit_code": 3 }));
    assert!(Run::open(&sample.seal()).unwrap().decision().unwrap().outcome.passed());
}

#[test]
fn a_rollback_restores_the_earlier_head_with_its_claim_and_findings() {
    let mut sample = Sample::new(Job::Fix);
    sample.triage();
    sample.write("src/stats.py", "first\n");
    sample.implement(Role::Implement);
    let (first, finding) = (sample.head.clone(), Finding::mechanical(Gate::Review, "not yet"));
    sample.review(vec![finding.clone()]);
    sample.round(Step::Review);
    sample.write("worse.py", "worse\n");
    sample.implement(Role::Fix);
    sample.git(&["reset", "-q", "--hard", &first.commit]);
    sample.head = first.clone();
    sample.events.push(Event::RolledBack { commit: first.commit, tree: first.tree, reason: "worse".into() });
    sample.events.push(Event::Failed(Failure::service("model", "the model is down")));

    assert_fields(&sealed(&sample).0, json!({ "files_changed": ["src/stats.py"] }));
    let run = Run::open(&sample.seal()).unwrap();
    assert!(run.claim().unwrap().summary.as_data().contains("the implement role"));
    assert_eq!(run.open_findings(), [finding]);
    assert_eq!(run.rounds()[0].rolled_back.as_deref(), Some("worse"));
}

#[test]
fn a_new_reproduction_voids_the_passes_on_the_same_tree() {
    let mut sample = Sample::fixed();
    sample.round(Step::Ci);
    sample.events.push(Event::FixSubmitted(Claim { repro_command: Some(text("true")), ..Claim::default() }));
    sample.decide(Outcome::Verified, Vec::new());
    assert_fails(&sample.seal(), &alone(), "gates", "did not pass on the final tree");
}
