//! Going on from a stop.

use std::process::{Child, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use runner_fakes::model::*;

use crate::harness::{Ran, World, on_each_backend};
use crate::sample::{self, add_test, fix_and, hand_in, mend};

fn resume(world: &World, more: &[&str]) -> Ran {
    world.run(&[&["fix", "--resume", "first", "--json"], more].concat())
}

/// Starts a fix into `first`, and waits until the model's `sleep` is running.
fn sleeping(world: &World) -> Child {
    let mut command = world.command(&["fix", "report.md", "--repo", "repo", "--json", "--out", "first"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let log = || std::fs::read_to_string(world.path("first/events.jsonl")).unwrap_or_default();
    while !log().lines().any(|line| line.contains("command_started") && line.contains("sleep 300")) {
        assert!(child.try_wait().unwrap().is_none(), "{}", log());
        std::thread::sleep(Duration::from_millis(20));
    }
    child
}

fn signalled(world: &World, signal: Signal) -> Ran {
    let child = sleeping(world);
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
    child.wait_with_output().unwrap().into()
}

/// The subjects of a run's commits, of which none may be a checkpoint.
fn subjects(world: &World, run: &Ran) -> Vec<String> {
    world.git(&["fetch", "-q", run.run_dir().join("commits.bundle").to_str().unwrap(), "runner"]);
    let log = world.git(&["log", "main..FETCH_HEAD"]);
    assert!(!log.contains("No gate has checked it") && !log.contains("Unfinished"), "{log}");
    world.git(&["log", "--reverse", "--format=%s", "main..FETCH_HEAD"]).lines().map(Into::into).collect()
}

fn title(run: &Ran) -> String {
    run.events("fix_submitted")[0]["title"].as_str().unwrap().to_owned()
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
        first.ends("needs_human", "interrupted").says("saving the work so far");
        assert!(first.file("fix.patch").contains("$1 + $2"));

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
    let last = world.run(&["fix", "--resume", "last", "--json"]);
    assert!(last.verified().file("summary.md").contains("Cause"));
    assert_eq!(subjects(&world, &last), [title(&last)]);
    assert!(model.requests_for("submit_triage").is_empty());
}

#[test]
fn a_kill_loses_no_finished_step_and_leaves_no_scratch_folder() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let by_shell = shell("sed -i 's/1 - /1 + /' calc.sh");
        let _model = world.model(Script::fixing([add_test(), by_shell, shell("sleep 300")]));
        signalled(&world, Signal::SIGKILL);
        assert!(world.read("first/fix.patch").contains("$1 + $2"));
        let left = || std::fs::read_dir(world.path("home/.cache/runner/scratch")).unwrap().count();
        let mut waits = (0..1200).inspect(|_| std::thread::sleep(Duration::from_millis(50)));
        assert!(waits.any(|_| left() == 0), "{} scratch folders are left", left());

        let _model = world.model(Script::fixing([hand_in()]));
        let second = resume(&world, &[]);
        assert_eq!(subjects(&world, second.verified()), [title(&second)]);
    });
}

#[test]
fn a_dead_sandbox_loses_no_finished_step() {
    let mut world = World::new();
    sample::plant(&world);
    let _model = world.model(Script::fixing([mend(), add_test(), shell("sleep 300")]));
    let child = sleeping(&world);
    for process in crate::faults::machine::descendants(Pid::from_raw(child.id() as i32), None) {
        if process.command.starts_with("runner-guest") {
            let _ = kill(process.pid, Signal::SIGKILL);
        }
    }
    let first = Ran::from(child.wait_with_output().unwrap());
    let files = first.ends("error", "sandbox_died").json()["files_changed"].clone();
    assert_eq!(files, serde_json::json!(["calc.sh", "tests/test_add.sh"]));

    let _model = world.model(Script::fixing([hand_in()]));
    resume(&world, &[]).verified();
}

#[test]
fn a_round_that_was_killed_is_finished_before_any_gate_sees_it() {
    let mut world = World::new();
    sample::plant(&world);
    let round = [edit("calc.sh", "* 3", "+ $1"), shell("sleep 300")];
    let _model =
        world.model(Script::fixing(fix_and([edit("calc.sh", "* 2", "* 3")])).on("submit_fix", round));
    signalled(&world, Signal::SIGKILL);

    let _model = world.model(Script::fixing([submit_round()]));
    let second = resume(&world, &[]);
    let expected = [title(second.verified()), "Address the findings (runner auto-fix)".into()];
    assert_eq!(subjects(&world, &second), expected);

    let decline =
        serde_json::json!({"title": "t", "summary": "s", "not_mechanical": "a maintainer must say"});
    let _model = world.model(Script::fixing([call("submit_fix", decline)]));
    let declined = resume(&world, &[]);
    declined.ends("needs_human", "review_failed").says("a maintainer must say");
    assert_eq!(subjects(&world, &declined), [&expected[0], "t (runner auto-fix)"]);
}

#[test]
fn a_checkpoint_that_the_resumed_model_takes_back_leaves_no_commit() {
    let mut world = World::new();
    sample::plant(&world);
    world.configure("budget.steps = 2");
    let _model = world.model(Script::fixing([mend()]));
    world.fix(&["--out", "first"]).ends("needs_human", "budget_steps");
    let _model = world.model(Script::fixing([shell("sed -i 's/1 + /1 - /' calc.sh"), hand_in()]));
    let second = resume(&world, &[]);
    assert_eq!(second.ends("no_change", "no_edit").file("fix.patch"), "");
    assert!(!second.run_dir().join("commits.bundle").exists());
}

#[test]
fn a_service_is_not_restarted_by_a_checkpoint() {
    let mut world = World::new();
    sample::plant(&world);
    world.configure("[[services]]\ncommand = 'echo x >>/tmp/starts; exec tail -f /dev/null'\nready = 'test -s /tmp/starts'");
    let _model = world.model(Script::fixing(fix_and([shell("echo started $(wc -l </tmp/starts) time")])));
    assert!(world.fix(&[]).verified().file("events.jsonl").contains("started 1 time"));
}
