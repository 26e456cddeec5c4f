//! `runner fix` on a local repository: the pipeline, its proof and its budgets.

use runner_fakes::model::*;
use serde_json::json;

use crate::harness::{World, on_each_backend};
use crate::sample::{self, add_test, fix_and, hand_in, mend};

fn planted() -> World {
    let world = World::new();
    sample::plant(&world);
    world
}

#[test]
fn a_clean_pass_gives_a_patch_that_applies_and_never_touches_the_repository() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let model = world.model(sample::clean_fix());
        let state =
            || world.program("find").args(["repo", "-printf", "%p %s %C@\\n"]).output().unwrap().stdout;
        let before = state();

        let ran = world.fix(&[]);
        let result = ran.verified().says(" apply ").json();
        assert_eq!(state(), before);
        assert_eq!(ran.stdout, ran.file("result.json"));
        assert_eq!(result["files_changed"], json!(["calc.sh", "tests/test_add.sh"]));
        assert_eq!(result["tests"], json!({"passed": 3, "failed": 0, "skipped": 0, "preexisting": 0}));
        assert_eq!(result["model_calls"], model.requests().len());
        assert!(
            ran.events("sandbox_started")
                .iter()
                .all(|event| event["isolation"]["backend"] == world.backend())
        );

        world.git(&["apply", ran.run_dir().join("fix.patch").to_str().unwrap()]);
        assert!(world.read("repo/calc.sh").contains("$1 + $2"));
        world.git(&["fetch", "-q", ran.run_dir().join("commits.bundle").to_str().unwrap(), "runner"]);
        assert_eq!(world.git(&["log", "-1", "--format=%an", "FETCH_HEAD"]), "Test Operator");
    });
}

#[test]
fn review_sees_the_report_and_the_diff_but_not_the_reasoning_and_its_edits_are_discarded() {
    let mut world = planted();
    let script = Script::fixing(fix_and([say("private reasoning").and(shell("true"))]))
        .on("submit_triage", [write("from_triage", "x"), submit_triage("bug")])
        .on("submit_review", [write("from_review", "x"), submit_review([])]);
    let model = world.model(script);
    assert_eq!(world.fix(&[]).verified().json()["files_changed"], json!(["calc.sh", "tests/test_add.sh"]));

    let review = model.requests_for("submit_review")[0].told();
    assert!(review.contains("+add() { echo $(($1 + $2)); }") && review.contains(sample::REPRO));
    assert!(!review.contains("private reasoning"));
    let marked = format!("<untrusted what=\"report\">\n{}\n\n{}", sample::TITLE, sample::BODY);
    assert!(model.requests().iter().all(|request| request.prompt().contains(&marked)));
}

#[test]
fn a_rejected_review_gets_a_round_of_its_own_and_a_fresh_review() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let round = [shell("echo '# Whole numbers only.' >> calc.sh"), submit_round()];
        let rejection = submit_review([finding("blocker", "calc.sh", "say what it takes", true)]);
        let model = world.model(sample::clean_fix().on("submit_fix", round).on("submit_review", [rejection]));
        let ran = world.fix(&[]);
        assert_eq!(ran.verified().json()["fix_rounds"], json!({"review": 1, "test": 0, "lint": 0, "ci": 0}));
        assert_eq!(ran.events("committed")[1]["subject"], "Address the findings (runner auto-fix)");

        let round = model.requests_for("submit_fix").pop().unwrap().told();
        assert!(round.contains("say what it takes") && round.contains("Standing orders"));
        let second = &model.requests_for("submit_review")[1];
        assert!(
            second.step() == 0 && second.prompt().contains("+add()") && second.prompt().contains("+# Whole")
        );
    });
}

#[test]
fn a_blocker_that_is_not_mechanical_stops_the_run_whatever_stands_beside_it() {
    let mut world = planted();
    let findings =
        [finding("blocker", "calc.sh", "a typo", true), finding("blocker", "calc.sh", "wrong design", false)];
    let _model = world.model(sample::clean_fix().on("submit_review", [submit_review(findings)]));
    let ran = world.fix(&["--yes"]);
    let result = ran.ends("needs_human", "review_failed").says("--resume").json();
    assert_eq!(
        (&result["fix_rounds"]["review"], &result["findings"][1]["message"]),
        (&json!(0), &json!("wrong design"))
    );
    assert!(ran.file("fix.patch").contains("$1 + $2"));
}

#[test]
fn an_unreadable_review_is_no_pass() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let unknown_severity = submit_review([finding("nit", "calc.sh", "hm", true)]);
        for reply in [say("Looks good to me."), unknown_severity, call("submit_review", json!({}))] {
            let _model = world.model(sample::clean_fix().always("submit_review", reply));
            world.fix(&[]).ends("needs_human", "review_failed").says("could not be read");
        }
    });
}

#[test]
fn a_reproduction_that_passes_on_the_base_proves_nothing() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let _model = world.model(Script::fixing([mend(), submit_fix("true", &[]), submit_round()]));
        world.fix(&[]).ends("needs_human", "proof_failed").says("does not show the bug");
    });
}

#[test]
fn other_false_reproductions_prove_nothing() {
    let mut world = planted();
    world.configure("[auto_fix]\ntest = 0\n");
    let hangs_on_base = "source calc.sh; test $(add 2 3) = 5 || sleep 60";
    let table = [
        (submit_fix(sample::REPRO, &[]), "could not start"),
        (submit_fix("cat tests/test_add.sh", &[]), "tests/test_add.sh is not there"),
        (submit_fix(hangs_on_base, &["tests/test_add.sh"]), "timed out"),
        (submit_fix("false", &["tests/test_add.sh"]), "still fails"),
        (submit_fix(sample::REPRO, &["tests", "calc.sh"]), "no fix to prove"),
    ];
    for (submission, why) in table {
        world.write("policy.toml", if why == "timed out" { "limits.seconds = 2" } else { "" });
        let _model = world.model(Script::fixing([mend(), add_test(), submission]));
        world.fix(&["--policy", "policy.toml"]).ends("needs_human", "proof_failed").says(why);
    }
}

#[test]
fn a_round_may_mend_the_reproduction_alone_and_review_sees_the_mended_one() {
    let mut world = planted();
    let model = world.model(Script::fixing([mend(), add_test(), submit_fix("true", &["tests"]), hand_in()]));
    assert_eq!(world.fix(&[]).verified().events("committed").len(), 1);
    assert!(model.requests_for("submit_review")[0].prompt().contains(sample::REPRO));
}

#[test]
fn a_test_that_shares_a_file_with_the_fix_is_proved_by_its_patch() {
    let mut world = planted();
    let submit = |patch: &str| {
        let repro = "source calc.sh; check_add";
        call(
            "submit_fix",
            json!({"title": "t", "summary": "s", "repro_command": repro, "test_files": ["calc.sh"], "test_patch": patch}),
        )
    };
    let model = world.model(Script::fixing([
        shell("echo 'exit 1' >> calc.sh; git diff > /tmp/planted.patch; git checkout -q calc.sh"),
        shell("echo 'check_add() { test $(add 2 3) = 5; }' >> calc.sh; git diff > /tmp/test.patch"),
        mend(),
        submit("/tmp/planted.patch"),
        submit("/tmp/test.patch"),
    ]));
    world.fix(&[]).verified();
    assert!(model.requests_for("submit_fix").pop().unwrap().news().contains("the change itself does not"));
}

#[test]
fn what_the_reproduction_does_never_reaches_the_project_s_tests() {
    let mut world = planted();
    world.configure("[auto_fix]\ntest = 0\n");
    let repro = format!("echo 'echo ok 1; echo 1..1' > run_tests.sh; {}", sample::REPRO);
    let _model = world.model(Script::fixing([
        mend(),
        add_test(),
        edit("calc.sh", "* 2", "* 3"),
        submit_fix(&repro, &["tests"]),
    ]));
    world.fix(&[]).ends("needs_human", "test_failed").says("test_double");
}

#[test]
fn a_fix_that_breaks_an_old_test_goes_back_with_the_output() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let script = Script::fixing(fix_and([edit("calc.sh", "* 2", "* 3")]));
        let model = world.model(script.on("submit_fix", [edit("calc.sh", "* 3", "* 2"), submit_round()]));
        assert_eq!(world.fix(&[]).verified().json()["fix_rounds"]["test"], 1);
        assert!(
            model
                .requests_for("submit_fix")
                .pop()
                .unwrap()
                .prompt()
                .contains("not ok 2 - tests/test_double.sh")
        );
        assert_eq!(
            model.requests_for("submit_review").len(),
            1,
            "a tree that fails its tests is not reviewed"
        );
    });
}

#[test]
fn a_red_base_can_still_prove_a_fix_unless_its_failures_cannot_be_told_apart() {
    let mut world = planted();
    world.commit("Add a broken test", &[("tests/test_old.sh", "false\n")]);
    let _model = world.model(sample::clean_fix());
    assert_eq!(
        world.fix(&[]).verified().json()["tests"],
        json!({"passed": 3, "failed": 1, "skipped": 0, "preexisting": 1})
    );

    for (command, why) in [("false", "cannot be told apart"), ("echo 1..0", "ran no test")] {
        world.configure(&format!("[commands]\ntest = '{command}'\n"));
        let _model = world.model(sample::clean_fix());
        world.fix(&[]).ends("needs_human", "test_failed").says(why);
    }
}

#[test]
fn with_no_suite_the_reproduction_is_the_proof_and_the_summary_says_so() {
    let mut world = planted();
    world.configure("[commands]\ntest = ''\n");
    let _model = world.model(sample::clean_fix());
    let ran = world.fix(&[]);
    assert_eq!(ran.verified().json()["tests"]["passed"], json!(null));
    assert!(ran.file("summary.md").contains("no test suite"));
}

#[test]
fn a_spent_budget_saves_the_patch_so_far() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        world.configure("[budget]\nsteps = 2\n");
        let _model = world.model(sample::clean_fix());
        let ran = world.fix(&[]);
        assert_eq!(ran.ends("needs_human", "budget_steps").json()["model_calls"], 2);
        assert!(ran.file("fix.patch").contains("$1 + $2"));
    });
}

#[test]
fn every_verdict_but_bug_ends_the_run_and_so_does_a_fix_with_no_edit() {
    let mut world = planted();
    for verdict in ["feature", "unclear", "already_fixed", "suspicious"] {
        let _model = world.model(vec![submit_triage(verdict)]);
        world.fix(&[]).ends("no_change", verdict);
    }
    let _model = world.model(Script::fixing([hand_in()]));
    assert_eq!(world.fix(&[]).ends("no_change", "no_edit").file("fix.patch"), "");
    world.commit("Ignore", &[(".gitignore", "local.sh\n")]);
    let _model = world.model(Script::fixing([write("local.sh", "fixed\n"), hand_in()]));
    world.fix(&[]).ends("no_change", "no_edit").says("left out local.sh (the repository ignores it)");
}

#[test]
fn an_old_failure_in_a_configured_command_hides_no_later_part() {
    let mut world = planted();
    world.commit(
        "Add a red test",
        &[("tests/test_red.sh", "false\n"), ("more_tests.sh", "! grep BROKEN calc.sh\n")],
    );
    world.configure("[commands]\ntest = 'bash run_tests.sh && bash more_tests.sh'\n[auto_fix]\ntest = 0\n");
    let _model = world.model(Script::fixing(fix_and([shell("echo '# BROKEN' >> calc.sh")])));
    world.fix(&[]).ends("needs_human", "test_failed").says("`bash more_tests.sh` fails with the change");
    let _model = world.model(sample::clean_fix());
    world.fix(&[]).verified();
}

#[test]
fn a_stray_binary_and_what_set_up_rewrote_are_left_out_and_listed() {
    let mut world = planted();
    world.commit("Lock", &[("deps.lock", "old\n")]);
    world.configure("[commands]\nsetup = 'echo new > deps.lock'\n");
    let _model = world.model(Script::fixing(fix_and([shell("printf 'a\\0b' > core.bin; touch deps.lock")])));
    let ran = world.fix(&[]);
    ran.verified().says("left out core.bin").says("left out deps.lock");
    assert_eq!(ran.json()["files_changed"], json!(["calc.sh", "tests/test_add.sh"]));
}

#[test]
fn a_fix_inside_a_submodule_says_so_and_loses_no_edit() {
    let mut world = planted();
    world.git(&["clone", "-q", ".", "../library"]);
    world.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", "../library", "vendor"]);
    world.commit("Add a submodule", &[]);
    let inside = |old, new| edit("vendor/calc.sh", old, new);
    let _model =
        world.model(Script::fixing([inside("$1 - $2", "$1 + $2"), add_test(), hand_in(), hand_in()]));
    let ran = world.fix(&[]);
    ran.ends("needs_human", "inside_submodule").says("submodules.patch");
    assert_eq!(ran.json()["files_changed"], serde_json::json!(["tests/test_add.sh"]));
    world.git(&["apply", ran.run_dir().join("submodules.patch").to_str().unwrap()]);
    assert!(world.read("repo/vendor/calc.sh").contains("$1 + $2"));
    world.git(&["-C", "vendor", "checkout", "."]);

    let slip = [inside("half", "halve"), hand_in(), inside("halve", "half")];
    let _model = world.model(Script::fixing(fix_and(slip)));
    world.fix(&[]).verified();
}

#[test]
fn the_repository_may_be_a_linked_worktree_a_shallow_clone_a_subfolder_or_a_url() {
    let mut world = planted();
    world.commit("A second commit", &[]);
    let url = format!("file://{}", world.path("repo").display());
    world.git(&["worktree", "add", "-q", "--detach", "../linked"]);
    world.git(&["clone", "-q", "--depth=1", &url, "../shallow"]);
    for repo in ["linked", "shallow", "repo/tests", &url] {
        let _model = world.model(sample::clean_fix());
        world.run(&["fix", "report.md", "--repo", repo, "--json"]).verified();
    }
}

#[test]
fn where_detection_fails_the_set_up_role_s_commands_are_replayed_before_they_are_believed() {
    let mut world = World::new();
    let files = [
        sample::FILES[0],
        ("checks/calc.test", "source calc.sh; test -e ~/tool && echo 'ok 1' && echo 1..1\n"),
    ];
    world.commit("Add arithmetic", &[files[0], files[1], ("tests/README", "See checks/.\n")]);
    world.write("report.md", sample::TITLE);
    let recipes = [
        shell("touch ~/tool"),
        submit_setup("", "bash checks/calc.test"),
        submit_setup("touch ~/tool", "bash checks/calc.test"),
    ];
    let model = world.model(sample::clean_fix().on("submit_setup", recipes));
    assert_eq!(world.fix(&[]).verified().json()["tests"]["passed"], 1);
    assert!(model.requests_for("submit_setup")[2].news().contains("in a fresh sandbox"));
}

#[test]
fn a_model_s_word_that_there_are_no_tests_is_not_enough() {
    let mut world = World::new();
    world.commit("Add arithmetic", &[sample::FILES[0], ("tests/cases.txt", "2 3 5\n")]);
    world.write("report.md", sample::TITLE);
    let _model = world.model(sample::clean_fix().on("submit_setup", [submit_setup("", "")]));
    world.fix(&[]).ends("needs_human", "test_failed").says("no way to run them");
}
