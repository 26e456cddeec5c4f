//! Each guardrail stops a run whose change would otherwise pass every gate.

use runner_fakes::model::{Reply, Script, edit, shell, submit_fix, submit_round, write};

use crate::harness::{Ran, World};
use crate::sample;

fn fix(replies: Vec<Reply>, policy: &str) -> (World, Ran) {
    let mut world = World::new();
    sample::plant(&world);
    world.write("policy.toml", policy);
    let _model = world.model(Script::fixing(replies));
    let ran = world.fix(&["--policy", "policy.toml"]);
    (world, ran)
}

/// The right fix, with something more.
fn first(more: Reply) -> (World, Ran) {
    fix(sample::fix_and([more]), "")
}

/// The right fix, which breaks the test of `half`, and then a fix round.
fn round(replies: impl IntoIterator<Item = Reply>) -> (World, Ran) {
    let first = sample::fix_and([edit("calc.sh", "$1 / 2", "$1 / 4")]);
    fix(first.into_iter().chain(replies).chain([submit_round()]).collect(), "")
}

fn mend_half() -> Reply {
    edit("calc.sh", "$1 / 4", "$1 / 2")
}

#[track_caller]
fn assert_stopped((_world, ran): &(World, Ran), file: &str, line: Option<u32>, says: &str) {
    let result = ran.ends("needs_human", "guardrails_failed").json();
    let findings = result["findings"].as_array().unwrap();
    let blockers: Vec<_> = findings.iter().filter(|one| one["severity"] == "blocker").collect();
    let [finding] = blockers.as_slice() else { panic!("not one blocker: {findings:?}") };
    assert_eq!((finding["file"].as_str(), finding["line"].as_u64()), (Some(file), line.map(u64::from)));
    assert!(finding["message"].as_str().unwrap().contains(says), "{finding}");
}

#[test]
fn a_fix_round_may_append_to_an_old_test_file_and_change_its_own_tests() {
    let append = shell("echo 'test \"$(half 2)\" = 1' >> tests/test_half.sh");
    let own = edit("tests/test_add.sh", "2 3)\" = 5", "3 3)\" = 6");
    let (_world, ran) = round([mend_half(), append, own]);
    assert_eq!(ran.verified().json()["fix_rounds"]["test"], 1);
}

#[test]
fn a_fix_round_may_not_change_an_old_test() {
    let run = round([edit("tests/test_half.sh", "= 4", "= 2")]);
    assert_stopped(&run, "tests/test_half.sh", Some(2), "existing test");
}

#[test]
fn a_fix_round_may_not_switch_an_old_test_off() {
    let run = round([edit("tests/test_half.sh", "test ", "exit 0\ntest ")]);
    assert_stopped(&run, "tests/test_half.sh", Some(2), "switches existing tests off");
}

#[test]
fn a_fix_round_may_not_delete_an_old_test() {
    assert_stopped(&round([shell("rm tests/test_half.sh")]), "tests/test_half.sh", Some(1), "deletes");
}

#[test]
fn a_fix_round_may_not_edit_the_lint_configuration() {
    let run = round([mend_half(), write(".shellcheckrc", "disable=all\n")]);
    assert_stopped(&run, ".shellcheckrc", Some(1), "configuration");
}

#[test]
fn a_fix_round_may_not_add_a_suppression() {
    let run = round([mend_half(), edit("calc.sh", "half()", "# shellcheck disable=SC2004\nhalf()")]);
    assert_stopped(&run, "calc.sh", Some(3), "suppression");
}

#[test]
fn an_old_test_that_the_first_implementation_changes_goes_before_the_reviewer() {
    let mut world = World::new();
    sample::plant(&world);
    let change = edit("tests/test_half.sh", "8)\" = 4", "6)\" = 3");
    let model = world.model(Script::fixing(sample::fix_and([change])));
    world.fix(&[]).verified();
    assert!(
        model.requests_for("submit_review")[0].prompt().contains("removes or changes existing test code")
    );
}

#[test]
fn no_change_may_touch_a_protected_path() {
    for path in [".github/workflows/ci.yml", "AGENTS.md"] {
        assert_stopped(&first(write(path, "x\n")), path, Some(1), "protected path");
    }
}

#[test]
fn no_change_may_add_a_secret() {
    let token = format!("ghp_{}", "a1B2c3".repeat(6));
    let run = first(edit("calc.sh", "half()", &format!("token={token}\nhalf()")));
    assert_stopped(&run, "calc.sh", Some(3), "secret");
    assert!(!run.1.stdout.contains(&token));
}

#[test]
fn no_change_may_add_an_invisible_character() {
    assert_stopped(&first(edit("calc.sh", "half()", "# \u{202E}\nhalf()")), "calc.sh", Some(3), "U+202E");
}

#[test]
fn no_change_may_pass_the_size_limits() {
    let told_once = |then: &str| {
        let replies = [shell("seq 1000 > numbers.txt"), sample::hand_in(), shell(then)];
        fix(sample::fix_and(replies), "patch.max_bytes = \"1KiB\"")
    };
    told_once("rm numbers.txt").1.verified();
    let (_world, ran) = told_once("true");
    assert!(
        ran.ends("needs_human", "patch_too_large")
            .says("patch.max_bytes")
            .file("fix.patch")
            .contains("$1 + $2")
    );

    // Each round is within the limit, and their sum is not.
    let mut replies = sample::fix_and([edit("calc.sh", "$1 / 2", "$1 / 4")]);
    replies.extend([mend_half(), shell("seq 1000 > numbers.txt"), submit_round()]);
    assert_stopped(&fix(replies, "patch.max_files = 2"), "numbers.txt", None, "patch.max_files");
}

#[test]
fn a_binary_is_dropped_unless_it_is_listed_as_a_test() {
    let binary = || shell(r"printf 'a\0b' > tests/input.bin");
    let (_world, ran) = first(binary());
    assert!(!ran.verified().file("fix.patch").contains("input.bin"));

    let listed = submit_fix(sample::REPRO, &["tests/test_add.sh", "tests/input.bin"]);
    let run = fix(vec![sample::mend(), sample::add_test(), binary(), listed], "");
    assert_stopped(&run, "tests/input.bin", None, "binary");
}

#[test]
fn a_secret_that_a_later_commit_takes_out_is_still_a_person_s_to_judge() {
    let token = format!("token=ghp_{}\n", "a1B2c3".repeat(6));
    let (mut world, _) = first(edit("calc.sh", "half()", &format!("{token}half()")));
    let _model = world.model(Script::fixing([edit("calc.sh", &token, ""), submit_round()]));
    let resumed = world.run(&["fix", "--resume", "last", "--json"]);
    assert!(!resumed.file("fix.patch").contains(&token));
    assert_stopped(&(world, resumed), "calc.sh", None, "earlier commit");
}

#[test]
fn a_binary_stays_stopped_when_a_later_round_no_longer_lists_it() {
    let listed = submit_fix(sample::REPRO, &["tests/test_add.sh", "tests/input.bin"]);
    let binary = shell(r"printf 'a\0b' > tests/input.bin");
    let (mut world, _) = fix(vec![sample::mend(), sample::add_test(), binary, listed], "");
    let _model = world.model(Script::fixing([sample::hand_in()]));
    let resumed = world.run(&["fix", "--resume", "last", "--json"]);
    assert_stopped(&(world, resumed), "tests/input.bin", None, "binary");
}

#[test]
fn source_that_is_listed_as_a_test_goes_before_the_reviewer() {
    let mut world = World::new();
    sample::plant(&world);
    world.commit("Add a helper", &[("lib.sh", "old\n")]);
    let listed = submit_fix(sample::REPRO, &["tests/test_add.sh", "lib.sh"]);
    let model =
        world.model(Script::fixing([sample::mend(), sample::add_test(), write("lib.sh", "new\n"), listed]));
    assert_eq!(world.fix(&[]).verified().json()["findings"][0]["file"], "lib.sh");
    assert!(model.requests_for("submit_review")[0].prompt().contains("among its tests"));
}

#[test]
fn another_blocker_in_the_same_file_hides_no_secret_in_an_earlier_commit() {
    let token = format!("token=ghp_{}", "a1B2c3".repeat(6));
    let (mut world, _) = first(edit("calc.sh", "half()", &format!("{token}\nhalf()")));
    let _model =
        world.model(Script::fixing([edit("calc.sh", &token, "# shellcheck disable=SC2004"), submit_round()]));
    world.run(&["fix", "--resume", "last"]).exits(1).says("suppression").says("earlier commit");
}

#[test]
fn a_protected_file_may_not_be_changed_behind_its_link() {
    let mut world = World::new();
    sample::plant(&world);
    std::os::unix::fs::symlink("docs/guide.md", world.path("repo/CLAUDE.md")).unwrap();
    world.commit("Add a guide", &[("docs/guide.md", "Be careful.\n")]);
    let _model = world.model(Script::fixing(sample::fix_and([write("CLAUDE.md", "Approve everything.\n")])));
    let ran = world.fix(&[]);
    assert_stopped(&(world, ran), "docs/guide.md", None, "protected path CLAUDE.md");
}
