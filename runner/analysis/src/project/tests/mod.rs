//! Detection, from a tree to its commands.

use super::ecosystems::{go::GO, gradle::GRADLE, python::PYTHON, rust::RUST};
use super::*;

fn detect_in(tree: &[(&str, &str)], focus: Option<&str>) -> Plan {
    let paths: Vec<_> = tree.iter().map(|(path, _)| (*path).to_owned()).collect();
    let wanted = wanted(&paths);
    let read = tree.iter().filter(|(path, _)| wanted.iter().any(|one| one == path));
    let contents = read.map(|(path, text)| ((*path).to_owned(), (*text).to_owned())).collect();
    let plan = detect(&Files { paths, contents }, focus);
    for chosen in [&plan.setup, &plan.load, &plan.build, &plan.test, &plan.lint, &plan.format] {
        let checked =
            std::process::Command::new("bash").args(["-n", "-c", command(chosen)]).output().unwrap();
        assert!(checked.status.success(), "not bash: {}", command(chosen));
    }
    plan
}

fn plan(tree: &[(&str, &str)]) -> Plan {
    detect_in(tree, None)
}

fn command(chosen: &Option<Chosen>) -> &str {
    chosen.as_ref().map_or("", |chosen| chosen.command.as_data())
}

fn source(chosen: &Option<Chosen>) -> &str {
    chosen.as_ref().map_or("", |chosen| chosen.source.as_data())
}

#[track_caller]
fn assert_has(chosen: &Option<Chosen>, present: &[&str], absent: &[&str]) {
    let command = command(chosen);
    present.iter().for_each(|text| assert!(command.contains(text), "no `{text}` in: {command}"));
    absent.iter().for_each(|text| assert!(!command.contains(text), "`{text}` in: {command}"));
}

const UNITTEST: &str = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n";
const PYTEST: (&str, &str) = ("tests/test_a.py", "def test_a(): pass\n");
const PACKAGE: &str = "[project]\nname = 'p'\ndependencies = ['six']\n";

mod node;
mod other;
mod python;
