//! When the set-up role is called, what it is told, and what its recipe may replace and serve.

use runner_fakes::model::*;
use serde_json::json;

use crate::harness::World;
use crate::sample;

/// Two of its three tests need `~/tool`.
const NEEDY: &str = "echo 1..3; echo ok 1 - plain
find ~/tool && { echo ok 2 - a; echo ok 3 - b; exit; }
echo not ok 2 - a; echo not ok 3 - b; exit 1\n";

/// The sample's bug, with a job of CI for each script.
fn project(scripts: &[(&str, &str)]) -> World {
    let world = World::new();
    let job = |(name, _): &(&str, &str)| {
        (name.replace(['/', '.'], "-"), json!({"steps": [{"run": format!("bash {name}")}]}))
    };
    let ci =
        json!({"on": "pull_request", "jobs": scripts.iter().map(job).collect::<serde_json::Map<_, _>>()});
    world.commit(
        "Start",
        &[&[sample::FILES[0], (".github/workflows/ci.yml", &ci.to_string())], scripts].concat(),
    );
    world.write("report.md", sample::TITLE);
    world
}

#[test]
fn tests_that_mostly_fail_call_the_role_and_its_recipe_serves_that_report_alone() {
    let mut world = project(&[("tests/needy.sh", NEEDY)]);
    for (report, conversations) in [(sample::TITLE, 1), (sample::TITLE, 0), ("add is wrong", 1)] {
        world.write("report.md", report);
        let recipe = submit_setup("touch ~/tool", "bash tests/needy.sh");
        let model = world.model(sample::clean_fix().on("submit_setup", [recipe]));
        assert_eq!(world.fix(&[]).verified().json()["tests"]["passed"], 3);
        let asked = model.requests_for("submit_setup");
        assert_eq!(asked.len(), conversations);
        assert!(asked.iter().all(|it| it.prompt().contains(report) && it.prompt().contains("mostly fail")));
    }
}

#[test]
fn the_role_mends_the_set_up_for_a_given_test_command_and_leaves_that_command() {
    for its_test in ["", "cat calc.sh; echo 1..1; echo ok 1"] {
        let mut world = project(&[("tests/needy.sh", NEEDY)]);
        world.configure("commands.test = 'bash tests/needy.sh'");
        let model =
            world.model(sample::clean_fix().on("submit_setup", [submit_setup("touch ~/tool", its_test)]));
        assert_eq!(world.fix(&[]).verified().json()["tests"]["passed"], 3);
        assert!(model.requests_for("submit_setup")[0].prompt().contains("A person gave the `test` command"));
    }
}

#[test]
fn a_recording_without_the_role_replays_without_it() {
    let mut world = project(&[("tests/needy.sh", NEEDY)]);
    world.configure("commands = { setup = '', test = 'bash tests/needy.sh' }");
    let _model = world.model(sample::clean_fix());
    world.fix(&["--out", "first"]).verified();
    world.configure("commands.test = 'bash tests/needy.sh'");
    world.fix(&["--model", "replay/first"]).verified();
}

#[test]
fn a_failed_set_up_gives_its_cause_and_a_hint_in_fix_and_in_gate() {
    let mut world = World::new();
    sample::plant(&world);
    world.configure("commands = { setup = 'no-such-compiler', test = '~/built/run_tests' }");
    let _model = world.model(sample::clean_fix());
    let fixed = world.fix(&[]);

    world.git(&["checkout", "-qb", "work"]);
    world.commit("Add a function", &[("more.sh", "triple() { echo $(($1 * 3)); }\n")]);
    let _model = world.model(Script::fixing([]));
    for ran in [fixed, world.run(&["gate", "--repo", "repo", "--base", "main", "--json"])] {
        ran.ends("needs_human", "test_failed")
            .says("no-such-compiler: command not found")
            .says("hint: put that");
        assert!(ran.json()["hint"].as_str().unwrap().starts_with("put that program on your PATH"));
    }
}

#[test]
fn a_recipe_neither_replaces_nor_breaks_a_check_that_worked() {
    let guard = "test ! -e ~/harm && source calc.sh && double 4 | grep -x 8\n";
    let red = "find ~/tool && cat calc.sh && echo 1..1 && echo ok 1 && exit\necho 1..2; echo not ok 1; echo not ok 2; exit 1\n";
    let mut world = project(&[("tests/guard.sh", guard), ("tests/red.sh", red)]);
    world.configure("auto_fix.test = 0");
    let test = "test -e calc.sh && bash tests/red.sh";
    let recipes = [submit_setup("touch ~/tool ~/harm", test), submit_setup("touch ~/tool", test)];
    let model = world.model(sample::clean_fix().on("submit_setup", recipes));
    let ran = world.fix(&[]);
    ran.verified();
    assert!(
        model.requests_for("submit_setup")[1].news().contains("`bash tests/guard.sh` worked better before")
    );
    world.run(&["verify", ran.run_dir().to_str().unwrap(), "--rerun", "--repo", "repo", "--yes"]).exits(0);

    let _model = world.model(Script::fixing(sample::fix_and([edit("calc.sh", "* 2", "* 3")])));
    world.fix(&[]).ends("needs_human", "test_failed").says("tests/guard.sh");
}

#[test]
fn the_role_is_told_what_was_refused() {
    let mut world = project(&[("tests/unit.sh", "unshare -U true\n")]);
    let model = world.model(Script::new().on("submit_setup", [submit_setup("", "")]));
    world.run(&["test", "--repo", "repo", "--json"]).exits(1);
    assert!(
        model.requests()[0].prompt().contains("refuses the system call unshare"),
        "{}",
        model.requests()[0].prompt()
    );
}

#[test]
fn later_roles_are_told_that_set_up_failed() {
    let mut world = World::new();
    sample::plant(&world);
    world.configure("commands.setup = 'echo no compiler; false'");
    let model = world.model(sample::clean_fix());
    world.fix(&[]);
    for tool in ["submit_triage", "submit_fix"] {
        let told = model.requests_for(tool)[0].prompt().to_owned();
        assert!(told.contains("Set-up failed") && told.contains(": no compiler"), "{told}");
    }
}

#[test]
fn a_resumed_run_with_a_mended_configuration_spends_no_fix_round() {
    let mut world = World::new();
    sample::plant(&world);
    world.configure("commands.test = 'no-such-runner'");
    let _model = world.model(sample::clean_fix());
    world.fix(&["--out", "first"]).ends("needs_human", "test_failed");

    world.configure("");
    let _model = world.model(Script::fixing([]));
    let second = world.run(&["fix", "--resume", "first", "--json"]);
    assert!(second.verified().events("fix_round_started").is_empty());
}
