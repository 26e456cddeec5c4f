//! Going on from a stop.

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use runner_fakes::model::*;

use crate::harness::{Ran, World, on_each_backend};
use crate::sample::{self, add_test, fix_and, hand_in, mend};

fn resume(world: &World, more: &[&str]) -> Ran {
    world.run(&[&["fix", "--resume", "first", "--json"], more].concat())
}

/// Starts a fix into `first`, and signals it once the model's `sleep` is running.
fn signalled(world: &World, signal: Signal) -> Ran {
    let mut command = world.command(&["fix", "report.md", "--repo", "repo", "--json", "--out", "first"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let log = || std::fs::read_to_string(world.path("first/events.jsonl")).unwrap_or_default();
    while !log().lines().any(|line| line.contains("command_started") && line.contains("sleep 300")) {
        assert!(child.try_wait().unwrap().is_none(), "{}", log());
        std::thread::sleep(Duration::from_millis(20));
    }
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_resumed_run_starts_from_the_patch_and_findings_and_passes_every_gate_again() {
    let mut world = World::new();
    sample::plant(&world);
    let objection = submit_review([finding("blocker", "calc.sh", "is it documented?", false)]);
    let _model = world.model(sample::clean_fix().on("submit_review", [objection]));
    let first = world.fix(&["--out", "first"]);
    first.ends("needs_human", "review_failed");
    world.commit("The repository moves on", &[("calc.sh", "moved\n")]);

    let model = world.model(Script::fixing([shell("echo '# Adds.' >> calc.sh"), submit_round()]));
    let second = resume(&world, &["--hint", "add a comment"]);
    assert_eq!(second.verified().json()["parent"], first.events("run_started")[0]["run_id"]);
    let round = model.requests()[0].prompt().to_owned();
    assert!(round.contains("add a comment") && round.contains("is it documented?"));
    assert!(second.file("fix.patch").contains("$1 + $2") && second.file("fix.patch").contains("# Adds."));
    assert_eq!(second.events("gate_checked").len(), 5);
}

#[test]
fn a_finding_that_the_resumed_fixer_hands_back_stays_a_person_s() {
    let mut world = World::new();
    sample::plant(&world);
    let objection = submit_review([finding("blocker", "calc.sh", "is this the right design?", false)]);
    let _model = world.model(sample::clean_fix().on("submit_review", [objection]));
    world.fix(&["--out", "first"]).ends("needs_human", "review_failed");

    let decline =
        serde_json::json!({"title": "t", "summary": "s", "not_mechanical": "a maintainer must say"});
    let model = world.model(Script::fixing([call("submit_fix", decline)]));
    resume(&world, &[]).ends("needs_human", "review_failed").says("a maintainer must say");
    assert!(model.requests_for("submit_review")[0].prompt().contains("is this the right design?"));
}

#[test]
fn resuming_does_not_launder_what_a_guardrail_stopped() {
    let mut world = World::new();
    sample::plant(&world);
    let weaken = [edit("tests/test_double.sh", "= 8", "= 12"), submit_round()];
    let _model =
        world.model(Script::fixing(fix_and([edit("calc.sh", "* 2", "* 3")])).on("submit_fix", weaken));
    world.fix(&["--out", "first"]).ends("needs_human", "guardrails_failed");

    let _model = world.model(Script::fixing([shell("echo '# Adds.' >> calc.sh"), submit_round()]));
    resume(&world, &[]).ends("needs_human", "guardrails_failed");
    let undo = [edit("tests/test_double.sh", "= 12", "= 8"), edit("calc.sh", "* 3", "* 2"), submit_round()];
    let _model = world.model(Script::fixing(undo));
    resume(&world, &[]).verified();
}

#[test]
fn a_bundle_cannot_slip_in_a_submodule() {
    let mut world = World::new();
    sample::plant(&world);
    let _model = world.model(sample::clean_fix());
    world.fix(&["--out", "first"]).verified();
    let base = world.git(&["rev-parse", "HEAD"]);
    world.git(&["fetch", "-q", "../first/commits.bundle", "runner:runner"]);
    world.git(&["switch", "-q", "runner"]);
    world.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{base},vendor")]);
    world.git(&["commit", "-qm", "Add a library"]);
    world.git(&["bundle", "create", "-q", "../first/commits.bundle", "main..runner"]);
    assert!(
        resume(&world, &[]).exits(1).says("touches a submodule").json()["reason_code"] == "guardrails_failed"
    );
}

#[test]
fn an_interrupt_saves_the_edits_of_a_conversation_in_mid_command() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let _model = world.model(Script::fixing([mend(), shell("sleep 300")]));
        let first = signalled(&world, Signal::SIGINT);
        assert!(first.ends("needs_human", "interrupted").file("fix.patch").contains("$1 + $2"));

        let _model = world.model(Script::fixing([add_test(), hand_in()]));
        resume(&world, &[]).verified();
    });
}

#[test]
fn a_killed_run_goes_on_from_its_last_commit() {
    let mut world = World::new();
    sample::plant(&world);
    let _model = world.model(sample::clean_fix().on("submit_review", [shell("sleep 300")]));
    signalled(&world, Signal::SIGKILL);

    let _model = world.model(Script::fixing([]));
    assert_eq!(resume(&world, &[]).verified().json()["model_calls"], 1);
}

#[test]
fn a_run_that_is_resumed_twice_is_triaged_once_and_keeps_its_cause() {
    let mut world = World::new();
    sample::plant(&world);
    world.configure("budget.steps = 2");
    let _model = world.model(Script::fixing([mend()]));
    world.fix(&[]).ends("needs_human", "budget_steps");
    let _model = world.model(Script::fixing([add_test(), shell("true")]));
    world.run(&["fix", "--resume", "last", "--json"]).ends("needs_human", "budget_steps");

    let model = world.model(Script::fixing([hand_in()]));
    assert!(
        world.run(&["fix", "--resume", "last", "--json"]).verified().file("summary.md").contains("Cause")
    );
    assert!(model.requests_for("submit_triage").is_empty());
}
