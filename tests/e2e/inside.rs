//! What a project's checks find in a sandbox, and what a person sees of them.

use crate::harness::{Ran, World};
use crate::sample;

/// A name that nothing resolves, and that the proxy refuses before any look-up.
const FETCH: &str = "python3 -c 'import urllib.request as r; r.urlopen(\"http://shop.invalid/price\")'";

fn test(world: &World, command: &str, flags: &[&str]) -> Ran {
    world.commit("Test", &[("check", command)]);
    world.configure("[commands]\ntest = 'bash check'");
    world.run(&[&["test", "--repo", "repo", "--json"], flags].concat())
}

fn reruns(ran: &Ran) -> usize {
    ran.events("sandbox_started").iter().filter(|event| event["purpose"] == "naming refused hosts").count()
}

#[test]
fn a_check_meets_no_proxy_unless_it_is_audited() {
    let (world, command) = (World::new(), "! env | grep -i _proxy=");
    assert_eq!(reruns(test(&world, command, &[]).verified()), 0);
    test(&world, command, &["--audit"]).ends("needs_human", "tests_failed");
}

#[test]
fn a_red_check_runs_again_only_if_it_tried_the_network_and_then_names_the_host() {
    let world = World::new();
    assert_eq!(reruns(test(&world, "false", &[]).exits(1)), 0);
    let ran = test(&world, FETCH, &[]);
    assert_eq!(reruns(ran.ends("needs_human", "no_tests_ran")), 1);
    let why = &ran.json()["not_checked"][0]["why"];
    assert!(why.as_str().unwrap().contains("shop.invalid:80"), "{why}");
}

#[test]
fn a_pass_with_the_proxy_is_no_evidence() {
    let world = World::new();
    let passes_with_a_proxy = "python3 -c 'import os, urllib.request as r
try: r.urlopen(\"http://shop.invalid/price\")
finally: os._exit(\"http_proxy\" not in os.environ)'";
    let ran = test(&world, passes_with_a_proxy, &[]);
    assert_eq!(reruns(ran.ends("needs_human", "tests_failed")), 1);
}

#[test]
fn a_check_that_needs_a_host_on_the_base_is_named_and_blocks_no_fix() {
    let mut world = World::new();
    sample::plant(&world);
    world.commit("Check links", &[("links", FETCH)]);
    world.configure("[commands]\nlint = 'bash links'");
    let _model = world.model(sample::clean_fix());
    let ran = world.fix(&[]);
    assert_eq!(reruns(ran.verified()), 1);
    let why = &ran.json()["not_checked"][0]["why"];
    assert!(why.as_str().unwrap().contains("shop.invalid:80"), "{why}");
}

#[test]
fn a_tools_colours_are_dropped_wherever_its_output_is_shown() {
    let world = World::new();
    let ran = test(&world, r"printf '\033[31mError\033[0m: no \033[1mluck\033[m\n'; false", &[]);
    for shown in [ran.stderr.clone(), ran.file("summary.md"), ran.file("report.html")] {
        assert!(shown.contains("Error: no luck") && !shown.contains("u{1b}"), "{shown}");
    }
}

#[test]
fn a_long_step_shows_progress_with_no_terminal() {
    test(&World::new(), "sleep 3", &[]).verified().says("still running bash check");
}

#[test]
fn a_sparse_checkout_or_an_absent_submodule_shows_no_deleted_files() {
    let world = World::new();
    world.commit("First", &[("in/a", ""), ("in/gone", ""), ("out/b", "")]);
    let link = format!("160000,{},in/library", world.git(&["rev-parse", "HEAD"]));
    std::fs::create_dir(world.path("repo/in/library")).unwrap();
    world.git(&["update-index", "--add", "--cacheinfo", &link]);
    world.git(&["commit", "-qm", "Add a submodule"]);
    std::fs::remove_file(world.path("repo/in/gone")).unwrap();
    for index in ["--no-sparse-index", "--sparse-index"] {
        world.git(&["sparse-checkout", "set", "--cone", index, "in"]);
        let ran = world.run(&["exec", "--repo", "repo", "--", "git", "status", "--porcelain"]);
        assert_eq!(ran.exits(0).stdout, " D in/gone\n");
    }
}
