//! Installing as the project does, from an index on loopback.

use crate::harness::{Ran, World, skip};
use crate::python_index::PythonIndex;

const WHEEL: &str = "widget-1.0-py3-none-any.whl";
const TEST: (&str, &str) = (
    "test_widget.py",
    "import unittest, widget\nclass T(unittest.TestCase):\n    def test_it(self): self.assertEqual(widget.answer, 42)\n",
);

fn test(world: &World, more: &[&str]) -> Ran {
    world.run(&[&["test", "--repo", "repo", "--json"], more].concat())
}

fn with_index() -> (World, PythonIndex) {
    let world = World::new();
    let index = PythonIndex::start(&world, "index", &["widget"], 0);
    index.choose(&world);
    (world, index)
}

fn has_uv(world: &World) -> bool {
    let has_it = world.program("uv").arg("--version").output().is_ok();
    if !has_it {
        skip("it needs uv");
    }
    has_it
}

#[test]
fn uv_installs_from_pips_index_and_leaves_a_plain_python_and_pip() {
    let (world, index) = with_index();
    if !has_uv(&world) {
        return;
    }
    world.commit("First", &[("requirements.txt", "widget\n"), TEST]);
    test(&world, &[]).verified();
    assert_eq!(index.clients(WHEEL), ["uv"]);
    let script = "python -c 'import widget' && pip freeze && python -m pip freeze";
    let ran = world.run(&["exec", "--repo", "repo", "--setup", "--", "bash", "-c", script]);
    assert_eq!(ran.exits(0).stdout.matches("widget==1.0\n").count(), 2);
}

#[test]
fn pip_installs_where_the_index_has_no_uv_which_is_asked_for_once() {
    let (mut world, index) = with_index();
    // As a version manager's shim does when its Python has no uv.
    let broken = world.write("tools/bin/uv", "#!/bin/sh\nexit 127\n");
    assert!(world.program("chmod").arg("+x").arg(broken).status().unwrap().success());
    world.set("PATH", format!("{}:{}", world.path("tools/bin").display(), world.env["PATH"]));
    world.commit("First", &[("requirements.txt", "widget\n"), ("requirements-test.txt", "six\n"), TEST]);
    test(&world, &[]).verified();
    assert_eq!([index.clients(WHEEL), index.clients("/simple/uv/")], [["pip"], ["pip"]]);
}

#[test]
fn a_uv_lock_from_another_index_is_installed_once_and_by_cis_own_step_if_that_works() {
    for (sync, own_installs) in [("uv sync --locked", 0), ("uv sync --locked --group gone", 1)] {
        let (world, index) = with_index();
        if !has_uv(&world) {
            return;
        }
        let authors = PythonIndex::start(&world, "authors", &["widget"], 0);
        let project =
            "[project]\nname = 'p'\nversion = '1'\nrequires-python = '>=3.8'\ndependencies = ['widget']\n";
        let steps = format!("[{{run: {sync}}}, {{run: uv run --locked python -m unittest}}]");
        let ci = format!("on: pull_request\njobs: {{test: {{steps: {steps}}}}}");
        world.write("repo/pyproject.toml", project);
        let lock = ["lock", "-q", "--directory", "repo", "--default-index", &authors.url()];
        assert!(world.program("uv").args(lock).status().unwrap().success());
        world.commit("First", &[(".github/workflows/ci.yml", &ci), TEST]);

        let ran = test(&world, &[]);
        assert_eq!(ran.verified().json()["not_checked"], serde_json::json!([]), "{}", ran.stderr);
        assert_eq!((index.clients(WHEEL), authors.clients(WHEEL).len()), (vec!["uv".to_owned()], 0));
        let started = ran.events("command_started");
        let is_own = |event: &&serde_json::Value| event.to_string().contains("--all-packages");
        assert_eq!(started.iter().filter(is_own).count(), own_installs);
        world.run(&["exec", "--repo", "repo", "--setup", "--", "python", "-c", "import widget"]).exits(0);
    }
}

#[test]
fn a_dependency_on_a_forge_is_refused_with_the_rule_that_lets_it_in() {
    // Without the first, set-up fails. Without the second, it goes on and the tests do not load.
    for (file, code) in [("pyproject.toml", "setup_failed"), ("requirements-test.txt", "no_tests_ran")] {
        let (world, _index) = with_index();
        let forge = PythonIndex::start(&world, "forge", &["widget"], 0);
        let path = format!("acme/widget/releases/download/v1/{WHEEL}");
        world.write(
            format!("forge/{path}"),
            std::fs::read(world.path(format!("forge/files/{WHEEL}"))).unwrap(),
        );
        let requirement = format!("widget @ {}/{path}", forge.origin);
        let text = match file {
            "pyproject.toml" => {
                format!("[project]\ndependencies = ['{requirement}']\n[tool.uv]\npackage = false\n")
            }
            _ => requirement,
        };
        world.commit("First", &[(file, &text), TEST]);

        let ran = test(&world, &[]);
        ran.ends("needs_human", code).says("pins a dependency on 127.0.0.1").says("[[network.allow]]");
        assert_eq!(forge.clients(WHEEL), [""; 0]);
        let hint = ran.json()["hint"].as_str().unwrap().to_owned();
        assert!(hint.contains(&format!("paths = [\"/{path}\"]")), "{hint}");
        world.write("policy.toml", hint.split_once("\n\n").unwrap().1);
        test(&world, &["--policy", "policy.toml"]).verified();
    }
}
