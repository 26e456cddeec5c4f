//! Comparing the old code with the new by running both: `compare_run`, a finding's command, and triage's script.

use runner_fakes::model::*;
use serde_json::{Value, json};

use crate::harness::{Ran, World, on_each_backend};
use crate::sample::{self, add_test, fix_and, hand_in, mend};

/// The suite has no test of this.
const HALVES_ODD_NUMBERS: &str = "source calc.sh; test \"$(half 7)\" = 3";

fn break_half() -> Reply {
    edit("calc.sh", "$1 / 2", "($1 + 1) / 2")
}

fn restore_half() -> Reply {
    edit("calc.sh", "($1 + 1) / 2", "$1 / 2")
}

fn blocker(command: &str, auto_fixable: bool) -> Value {
    let mut blocker = finding("blocker", "calc.sh", "half rounds up now", auto_fixable);
    blocker["command"] = command.into();
    blocker
}

fn run(script: Script, more: &[&str]) -> (Ran, FakeModel, World) {
    let mut world = World::new();
    sample::plant(&world);
    let model = world.model(script);
    (world.fix(more), model, world)
}

/// The first review finds the regression, and any later one approves.
fn regressing(rounds: impl IntoIterator<Item = Reply>) -> Script {
    let review = submit_review([blocker(HALVES_ODD_NUMBERS, false)]);
    Script::fixing(fix_and([break_half()])).on("submit_review", [review]).on("submit_fix", rounds)
}

#[test]
fn compare_run_shows_only_what_differs_and_leaves_nothing_behind() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let table =
            "source calc.sh; touch litter; for n in $(seq 500); do echo \"double $n: $(double $n)\"; done
                     echo \"add: $(add 2 3)\"; test ! -e /tmp/mine && test $(add 1 1) = 2";
        let compare = || call("compare_run", json!({ "command": table }));
        let fix = [compare(), shell("touch /tmp/mine").and(mend()).and(compare()), add_test(), hand_in()];
        let model = world.model(Script::fixing(fix).on("submit_review", [compare()]));
        assert!(!world.fix(&[]).verified().file("fix.patch").contains("litter"));

        assert!(!model.requests_for("submit_triage")[0].offers("compare_run"));
        let fixing = model.requests_for("submit_fix");
        assert!(fixing[1].news().contains("Nothing differs"));
        for told in [fixing[2].news(), model.requests_for("submit_review")[1].news()] {
            assert!(told.contains("Original code: exit code 1. With the change: exit code 0."), "{told}");
            assert!(told.contains("-add: -1\n+add: 5") && !told.contains("double 250"), "{told}");
        }
    });
}

#[test]
fn an_observed_regression_goes_to_the_fixer_and_the_next_reviewer_sees_what_changed() {
    let (ran, model, _world) = run(regressing([restore_half(), submit_round()]), &[]);
    assert_eq!(ran.verified().events("regression_observed").len(), 1);
    let round = model.requests_for("submit_fix").pop().unwrap();
    assert!(round.prompt().contains("observed regression") && round.prompt().contains(HALVES_ODD_NUMBERS));
    let second = model.requests_for("submit_review").pop().unwrap();
    let (before, since) = second.prompt().split_once("since the last review").unwrap();
    assert!(before.contains("half rounds up now") && before.contains("+add()"), "{before}");
    assert!(since.contains("+half() { echo $(($1 / 2)); }") && !since.contains("+add()"), "{since}");
}

#[test]
fn no_later_reviewer_can_pass_an_observed_regression_even_after_a_resume() {
    let idle_round = || [shell("echo '# note' >> calc.sh"), submit_round()];
    let (ran, model, mut world) = run(regressing(idle_round()), &["--out", "first"]);
    ran.ends("needs_human", "review_failed").says("observed regression");
    assert!(model.requests_for("submit_review")[1].prompt().contains("1 of 1 still fail"));

    let rounds = idle_round().into_iter().chain([restore_half(), submit_round()]);
    let model = world.model(Script::fixing(rounds));
    let resumed = world.run(&["fix", "--resume", "first", "--json"]);
    assert_eq!(resumed.verified().json()["fix_rounds"]["review"], 2);
    assert!(model.requests_for("submit_review")[0].prompt().contains("since the last review"));
}

#[test]
fn a_regression_that_the_fixer_defends_is_a_persons_to_decide() {
    let why = "the report calls for rounding up";
    let defend = call("submit_fix", json!({ "title": "t", "summary": "s", "not_mechanical": why }));
    let (ran, _model, _world) = run(regressing([defend]), &[]);
    ran.ends("needs_human", "review_failed").says(why).says("observed regression");
}

#[test]
fn a_command_that_shows_nothing_is_said_to_and_its_blocker_stands() {
    let review = submit_review([blocker("true", false), blocker("exit 3", false)]);
    let (ran, _model, _world) = run(sample::clean_fix().on("submit_review", [review]), &[]);
    let findings = ran.ends("needs_human", "review_failed").json()["findings"].to_string();
    assert!(findings.contains("passes with the change, so it shows nothing"), "{findings}");
    assert!(findings.contains("fails on the base too, so it shows nothing"), "{findings}");
    assert_eq!(
        (ran.events("regression_observed").len(), &ran.json()["fix_rounds"]["review"]),
        (0, &json!(0))
    );
}

#[test]
fn triages_script_warns_only_if_it_fails_on_both_trees_and_starts_no_round() {
    for (script, warns) in [
        ("source calc.sh; test $(add 2 3) = 6", true),
        ("source calc.sh; test $(add 2 3) = 5", false),
        ("source calc.sh; test $(add 2 3) = -1", false),
    ] {
        let triage =
            call("submit_triage", json!({ "verdict": "bug", "reason": "r", "repro_script": script }));
        let (ran, model, _world) = run(sample::clean_fix().on("submit_triage", [triage]), &[]);
        assert!(ran.verified().events("fix_round_started").is_empty());
        assert!(model.requests_for("submit_fix")[0].prompt().contains(script));
        let review = model.requests_for("submit_review").remove(0);
        for text in [review.prompt(), &ran.file("summary.md"), &ran.json()["findings"].to_string()] {
            assert_eq!(text.contains("written before the patch"), warns, "{script}: {text}");
        }
    }
}

#[test]
fn a_workflows_build_step_has_its_files_under_compare_run_too() {
    let mut world = World::new();
    sample::plant(&world);
    let workflow = "on: pull_request\njobs:\n  t:\n    runs-on: ubuntu-latest\n    steps:\n      \
                    - run: echo a=b >>$GITHUB_OUTPUT && touch built\n      - run: bash run_tests.sh\n";
    world.commit(
        "Add CI",
        &[(".github/workflows/ci.yml", workflow), (".runner.toml", ""), (".gitignore", "built\n")],
    );
    let compare = call("compare_run", json!({ "command": "test -e built" }));
    let model = world.model(sample::clean_fix().on("submit_review", [compare]));
    world.fix(&[]).verified();
    let told = model.requests_for("submit_review")[1].news();
    assert!(told.contains("exit code 0. With the change: exit code 0."), "{told}");
}
