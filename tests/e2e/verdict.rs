//! `verified` is true, and can be reached: each kind of project has a fix that breaks it and a harmless twin.

use runner_fakes::model::*;
use serde_json::json;

use crate::harness::{Ran, World, on_each_backend};
use crate::sample::{self, add_test, fix_and, hand_in, mend};

/// Holds on the base, and not once `double` is broken.
const GUARD: &str = "source calc.sh\ntest \"$(double 4)\" = 8\n";
const RED_TAP: &str = "echo 1..2; echo ok 1 - fine; echo not ok 2 - old; exit 1\n";

/// The sample's bug, with these files as its only tests and settings.
fn project(world: &World, files: &[(&str, &str)]) {
    world.commit("Start", &[&[sample::FILES[0]], files].concat());
    world.write("report.md", format!("{}\n\n{}\n", sample::TITLE, sample::BODY));
    world.configure("[auto_fix]\ntest = 0\nlint = 0\n");
}

fn workflow(steps: &[&str]) -> String {
    let steps: Vec<_> = steps.iter().map(|run| json!({ "run": run })).collect();
    json!({"on": "pull_request", "jobs": {"test": {"steps": steps}}}).to_string()
}

fn attempt(world: &mut World, replies: impl IntoIterator<Item = Reply>) -> Ran {
    let _model = world.model(Script::fixing(replies));
    world.fix(&[])
}

/// Gives the harmless run.
#[track_caller]
fn tells_apart(world: &mut World, reason_code: &str) -> Ran {
    attempt(world, fix_and([edit("calc.sh", "* 2", "* 3")])).ends("needs_human", reason_code);
    let harmless = attempt(world, fix_and([]));
    harmless.verified();
    harmless
}

#[test]
fn every_step_of_ci_runs_with_its_variables_and_one_that_cannot_is_named() {
    on_each_backend(|mut world| {
        let steps = [
            "echo WANT=8 >> $GITHUB_ENV",
            "bash tests/any.sh",
            "no-such-scanner .",
            "bash api.sh",
            "git diff --exit-code",
        ];
        let api = "source calc.sh\ntest -z \"$GITHUB_ACTIONS\" || test \"$(double 4)\" = \"$WANT\"\n";
        project(
            &world,
            &[(".github/workflows/ci.yml", &workflow(&steps)), ("tests/any.sh", "ls\n"), ("api.sh", api)],
        );
        let ran = tells_apart(&mut world, "test_failed");
        let not_checked = json!([{"check": "no-such-scanner .", "source": ".github/workflows/ci.yml", "why": "no-such-scanner: command not found"}]);
        assert_eq!(ran.says("no-such-scanner: command not found").json()["not_checked"], not_checked);
        assert!(
            ["summary.md", "report.html"]
                .iter()
                .all(|file| ran.file(file).contains("no-such-scanner: command not found"))
        );
    });
}

#[test]
fn an_old_failure_hides_no_later_part_of_a_script_or_a_recipe() {
    let script = ("test.sh", "#!/bin/bash\nset -e\nbash red.sh\nbash guard.sh\n");
    let recipe = ("Makefile", "SH = bash\ntest:\n\t$(SH) red.sh\n\t$(SH) guard.sh\n");
    let in_a_loop = ("test.sh", "for part in red.sh guard.sh; do bash $part || exit 1; done\n");
    for driver in [script, recipe, in_a_loop] {
        let mut world = World::new();
        project(&world, &[driver, ("red.sh", RED_TAP), ("guard.sh", GUARD)]);
        assert_eq!(tells_apart(&mut world, "test_failed").json()["tests"]["preexisting"], 1);
    }
}

#[test]
fn an_old_failure_in_a_script_that_cannot_be_split_goes_to_a_person() {
    let mut world = World::new();
    let driver = "set -e\nfor part in $(echo red.sh guard.sh); do bash $part; done\n";
    project(&world, &[("test.sh", driver), ("red.sh", RED_TAP), ("guard.sh", GUARD)]);
    attempt(&mut world, fix_and([])).ends("needs_human", "test_failed").says("later tests may not have run");
}

#[test]
fn an_old_lint_failure_hides_no_later_linter() {
    let mut world = World::new();
    let commands = "[commands]\ntest = 'true'\nlint = 'bash old.sh && bash guard.sh'\n";
    project(
        &world,
        &[(".runner.toml", commands), ("old.sh", "echo 'a:1:1: old'; exit 1\n"), ("guard.sh", GUARD)],
    );
    assert_eq!(tells_apart(&mut world, "lint_failed").json()["not_checked"][0]["check"], "bash old.sh");
}

#[test]
fn a_missing_toolchain_is_named_as_the_cause() {
    let mut world = World::new();
    project(&world, &[(".runner.toml", "commands.test = 'no-such-go test ./...'")]);
    let _model = world.model(sample::clean_fix().on("submit_setup", [submit_setup("", "")]));
    let ran = world.fix(&[]);
    ran.ends("needs_human", "test_failed").says("no-such-go: command not found");
    assert!(!ran.stderr.contains("told apart"));
}

#[test]
fn the_tests_see_what_set_up_makes_of_the_change_and_set_up_must_still_work() {
    on_each_backend(|mut world| {
        let commands = "[commands]\nsetup = 'bash install.sh'\ntest = 'cd ~/lib && bash $OLDPWD/guard.sh'\n";
        project(
            &world,
            &[
                (".runner.toml", commands),
                ("install.sh", "mkdir ~/lib && cp calc* ~/lib\n"),
                ("guard.sh", GUARD),
            ],
        );
        tells_apart(&mut world, "test_failed");
        let broken = attempt(&mut world, fix_and([shell("echo 'echo no compiler; exit 1' >> install.sh")]));
        broken
            .ends("needs_human", "test_failed")
            .says("the set-up step `bash install.sh` fails with the change");
    });
}

#[test]
fn a_change_cannot_weaken_its_own_judge() {
    let mut world = World::new();
    project(&world, &[("Makefile", "test:\n\tbash guard.sh\n"), ("guard.sh", GUARD)]);
    for weakening in [edit("Makefile", "bash", "-bash"), edit("guard.sh", "8", "12")] {
        let ran = attempt(&mut world, fix_and([edit("calc.sh", "* 2", "* 3"), weakening]));
        ran.ends("needs_human", "test_failed").says("as the base has it does not pass");
    }
    attempt(&mut world, fix_and([shell("printf '\\tbash tests/test_add.sh\\n' >> Makefile")])).verified();
}

#[test]
fn a_test_that_asserted_the_bug_may_be_renamed_but_not_just_deleted() {
    let mut world = World::new();
    sample::plant(&world);
    world.configure("auto_fix.test = 0");
    world.commit(
        "Assert the bug",
        &[("tests/test_subtracts.sh", "source calc.sh\nsum=$(add 2 3)\ntest $sum = -1\n")],
    );
    let rename = "git mv tests/test_subtracts.sh tests/test_add.sh; sed -i s/-1/5/ tests/test_add.sh";
    let model = world.model(Script::fixing([mend(), shell(rename), submit_fix(sample::REPRO, &["tests"])]));
    world.fix(&[]).verified();
    assert!(model.requests_for("submit_review")[0].prompt().contains("1 old test: tests/test_subtracts.sh"));
    attempt(&mut world, fix_and([shell("rm tests/test_subtracts.sh")]))
        .ends("needs_human", "test_failed")
        .says("vanished");
}

#[test]
fn a_proof_must_need_the_fix_and_the_reviewer_hears_of_parts_that_it_does_not_need() {
    let mut world = World::new();
    sample::plant(&world);
    world.configure("auto_fix.test = 0");
    for data in ["tests/data/sum.txt", "sum.txt"] {
        let test = write("tests/test_add.sh", &format!("grep 5 {data}\n"));
        let ran = attempt(&mut world, [write(data, "5\n"), test, edit("calc.sh", "$2", "($2)"), hand_in()]);
        ran.ends("needs_human", "proof_failed").says("needs only tests and their data");
    }
    let model = world.model(Script::fixing(fix_and([write("extra.sh", "triple() { :; }\n")])));
    world.fix(&[]).verified();
    assert!(
        model.requests_for("submit_review")[0]
            .prompt()
            .contains("extra.sh:1: the reproduction passes without this part")
    );
}

#[test]
fn chance_proves_nothing_and_an_intermittent_bug_is_provable() {
    let mut world = World::new();
    sample::plant(&world);
    world.configure("auto_fix.test = 0");
    let sometimes =
        |test: &str| write("tests/repro.sh", &format!("source calc.sh\n((RANDOM % 2)) || {test}\n"));
    let submit = || submit_fix("bash tests/repro.sh", &["tests"]);
    let ran = attempt(&mut world, [mend(), sometimes("test $(add 2 3) = 5"), submit()]);
    let repeats = &ran.verified().events("gate_checked")[1]["repeats"];
    assert!(
        repeats["base_failures"].as_u64() >= Some(7) && repeats["head_runs"] == repeats["base_runs"],
        "{repeats}"
    );
    let ran = attempt(
        &mut world,
        [
            mend(),
            add_test(),
            write("tests/repro.sh", "bash tests/test_add.sh && ((RANDOM % 16 == 0))\n"),
            submit(),
        ],
    );
    ran.ends("needs_human", "proof_failed").says("still fails");
}

#[test]
fn a_fix_to_a_flaky_test_is_verified_if_that_is_what_was_reported() {
    let mut world = World::new();
    sample::plant(&world);
    world.configure("auto_fix.test = 0");
    world.commit("Add a flaky test", &[("tests/test_coin.sh", "((RANDOM % 2))\n")]);
    let replies = || {
        [
            write("tests/test_coin.sh", "true\n"),
            submit_fix("bash tests/test_coin.sh", &["tests/test_coin.sh"]),
        ]
    };
    attempt(&mut world, replies()).ends("needs_human", "proof_failed");
    world.write("report.md", "test_coin fails now and then\n");
    attempt(&mut world, replies()).verified();
}

#[test]
fn an_author_s_branch_must_pass_the_checks_that_it_drops_and_those_that_it_adds() {
    let ci = ".github/workflows/ci.yml";
    let broken = sample::FILES[0].1.replace("* 2", "* 3");
    let (both, one) = (workflow(&["bash tests/any.sh", "bash api.sh"]), workflow(&["bash tests/any.sh"]));
    let (old, new) = (("tests/any.sh", "test -e calc.sh\n"), |file| format!("test -e {file}\n"));
    let more = workflow(&["bash tests/any.sh", "bash api.sh", "bash new.sh"]);
    for (change, outcome) in [
        ([(ci, &*one), ("calc.sh", &broken)], "needs_human"),
        ([(ci, &*one), ("notes", "")], "accepted"),
        ([(ci, &*more), ("new.sh", &new("gone"))], "needs_human"),
        ([(ci, &*more), ("new.sh", &new("calc.sh"))], "accepted"),
    ] {
        let world = World::new();
        project(&world, &[(ci, &both), old, ("api.sh", GUARD)]);
        world.git(&["switch", "-qc", "work"]);
        world.commit("Change CI", &change);
        let ran = world.run(&["gate", "--repo", "repo", "--base", "main", "--skip", "review", "--json"]);
        ran.ends(outcome, if outcome == "accepted" { "waived" } else { "test_failed" });
    }
}
