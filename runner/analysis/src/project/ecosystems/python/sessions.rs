//! What the default tox environment, or nox's test session, installs and runs.
//!
//! Both tools make environments of their own over the network, so their settings are read and neither is run.

use regex::regex;
use serde_json::Value;

use super::declared::literals;
use super::requirement;
use crate::project::bash;
use crate::project::files::{Folder, items, strings};
use crate::project::sources::ini;
use crate::project::step::Step;

#[derive(Default)]
pub struct Session {
    /// Arguments for `pip install`.
    pub install: Vec<String>,
    pub extras: Vec<String>,
    pub groups: Vec<String>,
    pub steps: Vec<Step>,
    /// Those of every environment, the linters' among them.
    pub all_steps: Vec<Step>,
    pub file: &'static str,
}

impl Session {
    pub fn read(folder: Folder, pyproject: &Value) -> Self {
        let tox = &pyproject["tool"]["tox"];
        let found = [
            tox_ini(folder, folder.text("tox.ini"), "tox.ini"),
            tox_ini(folder, tox["legacy_tox_ini"].as_str().unwrap_or(""), "pyproject.toml"),
            tox_toml(folder, tox, "pyproject.toml"),
            tox_toml(folder, &folder.toml("tox.toml"), "tox.toml"),
            nox(folder),
        ];
        found
            .into_iter()
            .find(|session| !session.steps.is_empty() || !session.install.is_empty())
            .unwrap_or_default()
    }
}

fn tox_ini(folder: Folder, text: &str, file: &'static str) -> Session {
    // A line that starts with a factor, such as `py38: mock`, holds in some environments only. One that is
    // named for its package, such as `pytz: pytz`, is an optional dependency whose tests would be skipped.
    let applies = |line: String| match regex!(r"^([\w!{},.-]+):\s+(.*)").captures(&line) {
        Some(found) => (requirement::name(&found[2]) == found[1]).then(|| found[2].to_owned()),
        None => Some(line),
    };
    let lines = |section: &str, key| -> Vec<_> {
        ini::lines(text, section, key).into_iter().filter_map(applies).collect()
    };
    let names = |key| {
        lines("testenv", key)
            .iter()
            .flat_map(|line| line.split(','))
            .map(|name| name.trim().to_owned())
            .collect()
    };
    let steps =
        |section: &str| Step::all(&substitute(&lines(section, "commands").join("\n")), &folder.path(file));
    let sections = regex!(r"(?m)^\[(testenv[^\]]*)\]").captures_iter(text);
    Session {
        install: lines("testenv", "deps").iter().flat_map(|line| pip_words(line)).collect(),
        extras: names("extras"),
        groups: names("dependency_groups"),
        steps: steps("testenv"),
        all_steps: sections.take(64).flat_map(|section| steps(&section[1])).collect(),
        file,
    }
}

fn tox_toml(folder: Folder, tox: &Value, file: &'static str) -> Session {
    let base = &tox["env_run_base"];
    let commands = items(&base["commands"]).map(|command| bash::words(strings(command)));
    Session {
        install: strings(&base["deps"]).flat_map(pip_words).collect(),
        extras: strings(&base["extras"]).map(str::to_owned).collect(),
        groups: strings(&base["dependency_groups"]).map(str::to_owned).collect(),
        steps: commands.flat_map(|command| Step::all(&substitute(&command), &folder.path(file))).collect(),
        all_steps: Vec::new(),
        file,
    }
}

fn nox(folder: Folder) -> Session {
    let file = "noxfile.py";
    let calls = |code: &str, method: &str| -> Vec<Vec<String>> {
        let calls =
            regex!(r"session\.(install|run)\(([^()]*)").captures_iter(code).filter(|call| &call[1] == method);
        let positional =
            |args: &str| literals(regex!(r"\b\w+=[^=]|\bf['\x22]").split(args).next().unwrap_or(""));
        calls.map(|call| positional(&call[2])).collect()
    };
    let steps = |code| {
        calls(code, "run")
            .iter()
            .flat_map(|words| Step::all(&bash::words(words), &folder.path(file)))
            .collect()
    };
    let mut functions = folder.text(file).split("\ndef ");
    let tests = functions
        .find(|function| regex!(r"^(tests?|unit|unit_?tests?|pytest)\(").is_match(function))
        .unwrap_or("");
    Session {
        install: calls(tests, "install").concat(),
        steps: steps(tests),
        all_steps: steps(folder.text(file)),
        file,
        ..Session::default()
    }
}

/// With tox's substitutions as they would be with no arguments.
fn substitute(text: &str) -> String {
    let text = regex!(r"\{toxinidir\}(/|\{/\})|\{tox_root\}(/|\{/\})").replace_all(text, "");
    let text = regex!(r"\{env_?python\}").replace_all(&text, "python");
    regex!(r"\{posargs:?([^{}]*)\}|\[\]").replace_all(&text, "$1").into_owned()
}

/// One line of a requirements list, as arguments.
fn pip_words(line: &str) -> Vec<String> {
    let line = substitute(line);
    match regex!(r"^(-[rce])\s*(.+)").captures(&line) {
        _ if line.contains('{') => Vec::new(),
        Some(option) => vec![option[1].to_owned(), option[2].to_owned()],
        None => vec![line],
    }
}
