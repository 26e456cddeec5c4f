//! How a project's tests are started: pytest, unittest, Django, or plain scripts.

use std::collections::BTreeSet;

use regex::regex;

use super::declared::Declared;
use super::selection;
use super::sessions::Session;
use crate::project::bash;
use crate::project::files::{Folder, file_name, parent};
use crate::project::sources::Sources;
use crate::project::step::Step;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    Pytest,
    Unittest,
    Script,
}

pub struct Suite<'a> {
    pub runner: Runner,
    pub command: String,
    pub load: Option<String>,
    /// What pytest's settings need.
    pub plugins: Vec<String>,
    pub first_file: &'a str,
    /// From the repository's root.
    pub source: String,
}

pub fn is_test_file(path: &str) -> bool {
    regex!(r"^(test[^/]*|[^/]*_tests?)\.py$").is_match(file_name(path))
}

impl<'a> Suite<'a> {
    pub fn find(
        folder: Folder<'a>,
        sources: &Sources,
        declared: &Declared,
        session: &Session,
    ) -> Option<Self> {
        let files = test_files(folder);
        let config = pytest_config(folder);
        let first_file = files.first().copied().or(config.map(|(file, _)| file))?;
        let suite = |runner, command: String, source: &str| {
            Some(Self {
                runner,
                command,
                load: None,
                plugins: Vec::new(),
                first_file,
                source: source.to_owned(),
            })
        };

        let own = |program| -> Vec<_> {
            let in_session = session.steps.iter().filter_map(|step| Some((step, step.runs(program, None)?)));
            let in_session: Vec<_> = in_session.collect();
            if in_session.is_empty() { sources.uses(program, None).collect() } else { in_session }
        };
        let uses = [own("pytest"), own("py.test")].concat();
        let pytest = uses.first();
        let is_declared = config.is_some() || pytest.is_some() || declared.requirement("pytest").is_some();
        if is_declared || written_for_pytest(folder, &files) {
            let settings = config.map_or("", |(_, text)| text);
            let arguments =
                selection::arguments(folder, uses.iter().map(|(_, words)| *words), settings, &files);
            let source = pytest.map_or_else(
                || folder.path(config.map_or(first_file, |(file, _)| file)),
                |(step, _)| step.source.clone(),
            );
            let command = format!("python3 -m pytest{arguments}");
            let load = bash::shows(&format!("{command} --collect-only --verbosity=-1"), "^[^ ]+::");
            return Some(Self {
                load: Some(load),
                plugins: plugins(settings),
                ..suite(Runner::Pytest, command, &source)?
            });
        }
        if folder.has("manage.py") {
            return suite(
                Runner::Unittest,
                "python3 manage.py test -v 2".to_owned(),
                &folder.path("manage.py"),
            );
        }
        if let Some((step, words)) =
            own("unittest").into_iter().next().filter(|(step, _)| step.stands_alone())
        {
            return suite(Runner::Unittest, own_unittest(step, words), &step.source);
        }
        if let Some(script) =
            folder.first(&["runtests.py", "run_tests.py", "tests/runtests.py", "tests/run_tests.py"])
        {
            return suite(Runner::Script, format!("python3 {script}"), &folder.path(script));
        }
        if files.iter().any(|path| regex!(r"\bunittest\b|TestCase\)").is_match(folder.text(path))) {
            return suite(Runner::Unittest, discover(folder, &files), &folder.path(first_file));
        }
        // A task that runs them knows more than their names tell.
        let has_task = sources.tasks.as_ref().is_some_and(|tasks| tasks.test_command().is_some());
        let scripts = files.iter().filter(|path| !has_task && folder.text(path).contains("assert"));
        let scripts: Vec<_> = scripts.map(|path| format!("python3 {}", bash::path(path))).collect();
        suite(Runner::Script, bash::each(&scripts), &folder.path(first_file)).filter(|_| !scripts.is_empty())
    }
}

fn written_for_pytest(folder: Folder, files: &[&str]) -> bool {
    let applies_to_tests = |conftest: &str| files.iter().any(|file| file.starts_with(parent(conftest)));
    let needs_it = |text: &str| {
        regex!(r"(?m)^\s*(import|from) pytest\b").is_match(text)
            || regex!(r"(?m)^(async )?def test|^class Test\w*:").is_match(text) && !text.contains("__main__")
    };
    folder.paths().filter(|path| file_name(path) == "conftest.py").any(applies_to_tests)
        || files.iter().any(|path| needs_it(folder.text(path)))
}

/// This project's own, those in the usual folders first.
fn test_files<'a>(folder: Folder<'a>) -> Vec<&'a str> {
    let is_project =
        |path: &&str| matches!(file_name(path), "pyproject.toml" | "setup.py" | "requirements.txt");
    let others = folder.paths().filter(is_project).map(parent);
    let others: Vec<_> =
        others.filter(|dir| !matches!(*dir, "" | "test" | "tests")).map(|dir| format!("{dir}/")).collect();
    let aside = regex!(r"^(\.|(docs?|examples?|benchmarks?|build)/)");
    let own = |path: &&str| {
        is_test_file(path) && !aside.is_match(path) && !others.iter().any(|dir| path.starts_with(dir))
    };
    let mut files: Vec<_> = folder.paths().filter(own).collect();
    files.sort_by_key(|path| (!regex!(r"^tests?/").is_match(path), path.matches('/').count()));
    files
}

/// The file with pytest's settings, and its text from there on.
fn pytest_config<'a>(folder: Folder<'a>) -> Option<(&'static str, &'a str)> {
    ["pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"].into_iter().find_map(|file| {
        let text = folder.text(file);
        let section = &text[regex!(r"(?m)^\[(tool[.:])?pytest").find(text)?.end()..];
        Some((file, section.split("\n[").next().unwrap_or(section)))
    })
}

/// Whether pytest, given no path in `outer`, comes upon the tests in `inner`.
pub fn pytest_reaches(outer: Folder, inner: Folder) -> bool {
    let paths: Vec<_> =
        selection::testpaths(pytest_config(outer).map_or("", |(_, settings)| settings)).collect();
    paths.is_empty() || paths.iter().any(|path| *path == "." || outer.leads_to(path, inner))
}

fn plugins(settings: &str) -> Vec<String> {
    let by_setting = [
        ("--cov", "pytest-cov"),
        ("asyncio_mode", "pytest-asyncio"),
        ("DJANGO_SETTINGS_MODULE", "pytest-django"),
        ("--numprocesses", "pytest-xdist"),
        ("-n auto", "pytest-xdist"),
    ];
    by_setting
        .into_iter()
        .filter(|(setting, _)| settings.contains(setting))
        .map(|(_, name)| name.to_owned())
        .collect()
}

fn own_unittest(step: &Step, words: &[String]) -> String {
    let assignments = regex!(r"^(\w+=\S* +)*").find(&step.text).map_or("", |found| found.as_str());
    let words =
        words.iter().filter(|word| !matches!(word.as_str(), "-v" | "--verbose" | "-q" | "-f" | "--failfast"));
    // A pattern for the shell has lost its quotes, or never had any.
    let words: String = words
        .map(|word| {
            if word.contains('*') && word.contains('/') {
                format!(" {word}")
            } else {
                format!(" {}", bash::quote(word))
            }
        })
        .collect();
    format!("{assignments}python3 -m unittest{words} -v")
}

/// Discovery enters packages only, so each other folder of tests is a starting point of its own.
fn discover(folder: Folder, files: &[&str]) -> String {
    let is_package = |dir: &str| folder.has(&format!("{dir}/__init__.py"));
    let dirs: BTreeSet<_> =
        files.iter().map(|path| (parent(path), file_name(path).starts_with("test"))).collect();
    let command = |(mut start, usual_name): (&str, bool)| {
        while !start.is_empty() && is_package(start) {
            start = parent(start);
        }
        let start = if start.is_empty() { String::new() } else { format!(" -s {}", bash::path(start)) };
        format!("python3 -m unittest discover -v{start}{}", if usual_name { "" } else { " -p '*_test*.py'" })
    };
    bash::each(dirs.into_iter().take(64).map(command).collect::<BTreeSet<_>>())
}
