//! Only the part that changed is set up and checked: in a repository of several projects, and in a slow suite.

use runner_fakes::model::*;

use crate::harness::{Ran, World};
use crate::sample::{self, fix_and};

const ADD: &str = "add() { echo $(($1 - $2)); }\n";
const TEST: &str = r#"{"scripts": {"test": "bash check.sh"}}"#;

/// `shop` uses `maths`, which uses `shared/`. `alone` uses neither, and its tests hide each other's failures.
fn projects(report: &str) -> World {
    let world = World::new();
    world.commit(
        "Start",
        &[
            ("maths/package.json", TEST),
            (
                "maths/calc.sh",
                &format!("source ../shared/rate.sh\n{ADD}double() {{ echo $(($1 * RATE)); }}\n"),
            ),
            ("maths/check.sh", "source ./calc.sh\ntest \"$(double 0)\" = 0\n"),
            ("shop/package.json", TEST),
            ("shop/check.sh", "source ../maths/calc.sh\ntest \"$(double 4)\" = 8\n"),
            ("alone/package.json", TEST),
            ("alone/check.sh", "false\n"),
            ("shared/rate.sh", "RATE=2\n"),
            ("steps/sum.sh", ADD),
        ],
    );
    world.write("report.md", report);
    world.configure("[auto_fix]\ntest = 0\nlint = 0\n");
    world
}

/// Mends `add` in `dir/file`, with a test beside it, and then does `more`.
fn fix(world: &mut World, dir: &str, file: &str, more: Option<Reply>) -> (Ran, FakeModel) {
    let test = format!("{dir}/test_add.sh");
    let replies = [
        edit(&format!("{dir}/{file}"), "$1 - $2", "$1 + $2"),
        write(&test, &format!("cd {dir}; source ./{file}\ntest \"$(add 2 3)\" = 5\n")),
    ];
    let hand_in = submit_fix(&format!("bash {test}"), &[&test]);
    let model = world.model(Script::fixing(replies.into_iter().chain(more).chain([hand_in])));
    (world.fix(&[]), model)
}

fn not_checked(ran: &Ran) -> String {
    ran.json()["not_checked"].to_string()
}

#[test]
fn a_dependent_project_is_set_up_when_the_change_reaches_it_and_the_rest_block_nothing() {
    let mut world = projects("maths/calc.sh subtracts\n");
    let (ran, model) = fix(&mut world, "maths", "calc.sh", None);
    ran.verified().says("the work reaches shop");
    let chosen: Vec<_> = ran.events("commands_chosen").iter().map(|it| it.to_string()).collect();
    assert_eq!(chosen.iter().map(|it| it.contains("shop")).collect::<Vec<_>>(), [false, true]);
    assert!(not_checked(&ran).contains("alone") && !not_checked(&ran).contains("shop"));
    assert!(model.requests_for("submit_fix")[0].prompt().contains("Projects that are not set up"));
    world.run(&["verify", ran.run_dir().to_str().unwrap(), "--rerun", "--repo", "repo", "--yes"]).exits(0);

    let (ran, _) = fix(&mut world, "maths", "calc.sh", Some(edit("maths/calc.sh", "* RATE", "* 3")));
    ran.ends("needs_human", "test_failed").says("cd shop");
}

#[test]
fn a_change_outside_every_project_needs_only_those_that_use_it() {
    let mut world = projects("steps/sum.sh subtracts\n");
    let (ran, _) = fix(&mut world, "steps", "sum.sh", None);
    assert!(["maths", "shop", "alone"].iter().all(|dir| not_checked(ran.verified()).contains(dir)));
    assert!(!ran.file("events.jsonl").contains("npm test"));

    let (ran, _) = fix(&mut world, "steps", "sum.sh", Some(edit("shared/rate.sh", "2", "3")));
    ran.ends("needs_human", "test_failed").says("cd shop");
}

#[test]
fn a_branch_runs_the_checks_of_what_it_reaches_and_a_shared_file_reaches_all() {
    let world = projects("");
    let gate = || world.run(&["gate", "--repo", "repo", "--base", "main", "--json", "--skip", "review"]);
    world.git(&["switch", "-qc", "topic"]);
    world.commit("Add prices", &[("shop/prices.txt", "4\n"), ("NOTES.md", "Prices.\n")]);
    let ran = gate();
    // `maths` is set up for the sake of `shop`, and not checked.
    assert!(not_checked(ran.exits(0)).contains("cd maths && npm test"), "{}", ran.stdout);
    assert!(not_checked(&ran).contains("alone") && !not_checked(&ran).contains("shop"));
    world.run(&["verify", ran.run_dir().to_str().unwrap()]).exits(0);

    world.commit("Share settings", &[("settings.ini", "")]);
    gate().ends("needs_human", "test_failed").says("cd alone");
}

#[test]
fn a_suite_that_runs_out_of_time_gives_way_to_the_tests_nearest_the_change() {
    let mut world = World::new();
    let case = |body: &str| {
        format!(
            "import subprocess, time, unittest\nclass T(unittest.TestCase):\n    def test_it(self): {body}\n"
        )
    };
    let near = case("subprocess.run(['bash', '-c', '. ./calc.sh; test $(double 4) = 8'], check=True)");
    let slow = case("time.sleep(600)");
    world
        .commit("Start", &[sample::FILES[0], ("suite/test_a_slow.py", &slow), ("suite/test_calc.py", &near)]);
    world.write("report.md", sample::TITLE);
    world.write("policy.toml", "limits.seconds = 8");
    world.configure(
        "commands = { setup = '', test = 'python3 -m unittest discover suite' }\nauto_fix.test = 0",
    );

    let _model = world.model(sample::clean_fix());
    let ran = world.fix(&["--policy", "policy.toml"]);
    assert!(not_checked(ran.verified()).contains("ran out of time"));
    assert_eq!(ran.json()["tests"]["passed"], 1);

    let _model = world.model(Script::fixing(fix_and([edit("calc.sh", "* 2", "* 3")])));
    world.fix(&["--policy", "policy.toml"]).ends("needs_human", "test_failed").says("test_calc");
}
