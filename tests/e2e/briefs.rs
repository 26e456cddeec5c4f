//! What each role starts with, so that it need not spend a call to find out.

use std::time::Duration;

use runner_fakes::model::*;

use crate::harness::World;
use crate::sample::{self, fix_and, hand_in};

#[test]
fn the_implementer_starts_with_what_triage_read_and_with_what_the_base_fails() {
    let mut world = World::new();
    sample::plant(&world);
    world.commit("More", &[("tests/test_old.sh", "false\n"), ("NOTES", "a note\n"), ("TODO", "a task\n")]);
    let looks = read("calc.sh")
        .and(shell("cat ./NOTES"))
        .and(shell("echo scribble | tee TODO"))
        .and(shell("echo idle"));
    // The base's tests run beside triage, and only what has ended by then is told.
    let waits = submit_triage("bug").after(Duration::from_secs(8));
    let model = world.model(sample::clean_fix().on("submit_triage", [looks, waits]));
    world.fix(&[]).verified();
    let first = model.requests_for("submit_fix").remove(0);
    let brief = first.prompt();
    assert!(brief.contains("half() {") && brief.contains("a note"), "{brief}");
    assert!(!brief.contains("scribble") && !brief.contains("echo idle"), "{brief}");
    assert!(
        brief.contains("the test tests/test_old.sh") && !brief.contains("the test tests/test_half.sh"),
        "{brief}"
    );
}

#[test]
fn the_reviewer_is_given_the_results_the_guidelines_and_literals_shared_with_the_test() {
    let mut world = World::new();
    sample::plant(&world);
    world.commit("Guide", &[("CONTRIBUTING.md", "Prefer short functions.\n")]);
    let special_case = edit("calc.sh", "add() {", "add() { [ $1 = 1234 ] && echo 1239 && return;");
    let test = write("tests/test_add.sh", "source calc.sh\ntest \"$(add 1234 5)\" = 1239\n");
    let model = world.model(Script::fixing([special_case, test, hand_in()]));
    world.fix(&[]).verified();
    let review = model.requests_for("submit_review").remove(0);
    for expected in [
        "Prefer short functions.",
        "bash run_tests.sh: passes (2 passed, 0 failed) before, passes (3 passed, 0 failed) after",
        "the reproduction: fails",
        "<untrusted what=\"literals\">\n1234\n1239\n",
    ] {
        assert!(review.prompt().contains(expected), "{expected}: {}", review.prompt());
    }
}

#[test]
fn a_lint_round_is_shown_only_the_new_problems() {
    let mut world = World::new();
    sample::plant(&world);
    world.commit("Old lint", &[("old.sh", "true # TODO from long ago\n")]);
    world.configure("[commands]\nlint = '! grep -Hn TODO calc.sh old.sh'\nformat = ''");
    let round = [edit("calc.sh", "# TODO today\n", ""), submit_round()];
    let model = world
        .model(Script::fixing(fix_and([shell("echo '# TODO today' >> calc.sh")])).on("submit_fix", round));
    world.fix(&[]).verified();
    let round = model.requests_for("submit_fix").pop().unwrap();
    let (_, problems) = round.prompt().split_once("The problems to mend").unwrap();
    assert!(problems.contains("TODO today") && !round.prompt().contains("long ago"), "{problems}");
}

#[test]
fn the_list_of_a_large_repository_has_the_files_that_the_report_points_to() {
    let mut world = World::new();
    sample::plant(&world);
    (0..700).for_each(|n| drop(world.write(format!("repo/data{}/{n}.txt", n % 50), "")));
    world.commit(
        "Grow",
        &[("z/y/x/git-clone/step.yaml", ""), ("z/y/w/lib.sh", "shallow_depth=1\n"), ("z/y/v/other.sh", "")],
    );
    world.write("report.md", "The git-clone step ignores shallow_depth\n");
    let model = world.model(Script::new().on("submit_triage", [submit_triage("unclear")]));
    world.fix(&[]).ends("no_change", "unclear");
    let triage = model.requests_for("submit_triage").remove(0);
    let listed = ["z/y/x/git-clone/step.yaml", "z/y/w/lib.sh", "calc.sh", "z/y/v/other.sh"]
        .map(|path| triage.prompt().contains(path));
    assert_eq!(listed, [true, true, true, false], "{}", triage.prompt());
}
