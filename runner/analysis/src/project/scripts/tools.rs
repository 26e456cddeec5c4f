//! The program that a simple command starts, behind any wrappers, and the settings that a known one may gain.

use regex::regex;

use super::syntax::Call;
use crate::project::Ecosystem;
use crate::project::files::{Folder, file_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Runner,
    /// Also a type checker, or a formatter's check.
    Linter,
    /// Puts packages where the project finds them.
    Install,
    /// Changes the machine, which a sandbox does not allow.
    System,
    Upload,
    /// A builtin or a file utility, which judges nothing.
    Utility,
    /// Runs the project's own scripts: make, just, npm and the like, or a shell.
    Launcher,
    Unknown,
}

#[derive(Debug, Clone)]
pub struct Program {
    pub role: Role,
    /// With its subcommand, where that decides its role.
    pub name: String,
    /// Its place among the words.
    pub at: usize,
    pub ecosystem: Option<Ecosystem>,
    /// The wrappers in front of it, such as `uv`.
    pub wrappers: Vec<String>,
}

const WRAPPERS: &str = "env cross-env time timeout exec sudo nice xvfb-run xargs python python3 node coverage nyc c8 \
    npx uvx uv poetry pdm pipenv pipx hatch bundle dotenv";
const UTILITIES: &str = "echo printf true : exit return test [ command which type cd pushd popd export unset set shopt \
    source . alias declare local readonly shift umask ulimit let trap pwd dirname basename date uname ls cat mkdir rm \
    rimraf cp mv ln touch chmod sleep tee hash printenv realpath readlink nproc";

/// `folder` is where it runs.
pub fn identify(words: &[String], folder: Folder) -> Program {
    let (mut wrappers, mut ecosystem) = (Vec::new(), None);
    let mut at = 0;
    while let Some(word) = words.get(at) {
        let name = program_name(word);
        let rest = &words[at + 1..];
        ecosystem = ecosystem.or(Ecosystem::started_by(name));
        if let Some((role, name, own)) =
            known(name, rest).filter(|(role, ..)| at == 0 || *role != Role::Utility)
        {
            return Program { role, name, at, ecosystem: own.or(ecosystem), wrappers };
        }
        let is_wrapper =
            WRAPPERS.split(' ').any(|wrapper| wrapper == name) || at == 0 && word.starts_with('$');
        if is_wrapper && !folder.has(word.trim_start_matches("./")) {
            wrappers.push(name.to_owned());
        } else if regex!(
            r"^(--(with\S*|group|extra|python|package|source|reporter|require|import|from|project)|-[prW])$"
        )
        .is_match(word)
        {
            at += 1;
        } else if at == 0 || !regex!(r"^(-[^ce].*|\w+=.*|[0-9]+[smh]?|run|exec|tool|\$.*)$").is_match(word) {
            break;
        }
        at += 1;
    }
    let name = words.get(at).map_or("", |word| program_name(word)).to_owned();
    Program { role: Role::Unknown, name, at, ecosystem, wrappers }
}

/// `jest`, for `node_modules/.bin/jest`, `node_modules/jest/bin/jest.js`, `jest@29` and `${PREFIX}jest`.
fn program_name(word: &str) -> &str {
    let word = regex!(r"^\$\{\w+\}").find(word).map_or(word, |variable| &word[variable.end()..]);
    let name = if word.contains("bin/") { file_name(word).trim_end_matches(".js") } else { word };
    let name = name.trim_start_matches("./").split('@').next().unwrap_or(name);
    if regex!(r"^python3\.[0-9]+$").is_match(name) { "python3" } else { name }
}

fn known(name: &str, rest: &[String]) -> Option<(Role, String, Option<Ecosystem>)> {
    let operands: Vec<_> =
        rest.iter().filter(|word| !word.starts_with(['-', '+'])).map(String::as_str).collect();
    let line = format!("{name} {}", operands.join(" "));
    let plain = |role| Some((role, name.to_owned(), None));
    if rest.len() == 1
        && matches!(rest[0].as_str(), "--version" | "-V" | "-vV" | "version")
        && !name.contains(['/', '.'])
        || UTILITIES.split(' ').any(|utility| utility == name)
    {
        return plain(Role::Utility);
    }
    if regex!(r"^(codecov|coveralls|twine upload|gh|git push|docker (push|login)|(npm|pnpm|yarn|cargo|uv|poetry|flit) publish|mkdocs gh-deploy|semantic-release)( |$)").is_match(&line)
        || matches!(name, "bash" | "curl") && line.contains("codecov")
    {
        return plain(Role::Upload);
    }
    if regex!(r"^(apt|apt-get|add-apt-repository|apk|dnf|yum|brew|snap|choco|rustup|nvm|corepack|conda|mamba|micromamba|cargo (b?install|update|generate-lockfile)|uv python|pre-commit install|playwright install\S*|(npm|pnpm|yarn|poetry) (config|set|cache)|npm (i|install) (corepack|npm|pnpm|yarn)(@\S+)?$)( |$)").is_match(&line) {
        return plain(Role::System);
    }
    if regex!(r"^((pip3?|pipx|uv pip|uv tool|poetry|pdm|pipenv|flit|npm|pnpm|yarn|bun|bundle|gem|composer|go|\$\S+) (install|sync|ci|clean-install|i|add)|uv (sync|venv|add)|venv|virtualenv|cargo fetch|go (get|mod download))( |$)|^yarn $").is_match(&line) {
        return Some((Role::Install, name.to_owned(), Ecosystem::started_by(name)));
    }
    let is_called = |tool: &&&str| match tool.split_once(' ') {
        Some((program, flag)) if flag.starts_with('-') => {
            program == name && rest.iter().any(|word| word == flag)
        }
        // Maven and Gradle take a list of goals.
        Some((program, goal)) if regex!(r"^(mvn|gradle)w?$").is_match(name) => {
            program == name.trim_end_matches('w') && operands.contains(&goal)
        }
        Some((program, subcommand)) => program == name && operands.first() == Some(&subcommand),
        None => **tool == name,
    };
    let only_builds =
        rest.iter().any(|word| matches!(word.as_str(), "--no-run" | "-DskipTests" | "--notest"));
    for ecosystem in Ecosystem::all() {
        let runner = ecosystem
            .runners
            .iter()
            .find(is_called)
            .filter(|_| !only_builds)
            .map(|tool| (Role::Runner, tool));
        if let Some((role, tool)) =
            runner.or_else(|| Some((Role::Linter, ecosystem.linters.iter().find(is_called)?)))
        {
            return Some((role, (*tool).to_owned(), Some(ecosystem)));
        }
    }
    regex!(r"^(make|just|npm|pnpm|yarn|bun|npm-run-all2?|run-[sp]|tox|nox|bash|sh)$")
        .is_match(name)
        .then(|| (Role::Launcher, name.to_owned(), Ecosystem::started_by(name)))
}

/// What a call gains so that it runs once, goes on after a failure, and names every test.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Gain {
    #[default]
    Nothing,
    /// Arguments at its end, which a script that holds only this call can pass on.
    Appended(String),
    Rewritten(String),
}

/// `bails` says that the runner's settings tell it to stop at a failure.
pub fn gain(call: &Call, program: &Program, bails: bool) -> Gain {
    let own = &call.words[program.at..];
    let has = |flags: &[&str]| own.iter().any(|word| flags.contains(&word.split('=').next().unwrap_or(word)));
    let unless = |flags: &[&str], added| if has(flags) { "" } else { added };
    let if_bails = |added| if bails { added } else { "" };
    let (dropped, added): (&[&str], [&str; 2]) = match program.name.as_str() {
        "pytest" | "py.test"
            if own
                .iter()
                .any(|word| regex!(r"^(-[sqv]*x[sqv]*|--exitfirst|--maxfail.*)$").is_match(word)) =>
        {
            (&[], ["--maxfail=0", ""])
        }
        "unittest" => (&["-f", "--failfast", "-q", "--quiet"], [unless(&["-v", "--verbose"], "-v"), ""]),
        "manage.py test" => (&["--failfast"], [unless(&["-v", "--verbosity"], "-v 2"), ""]),
        "cargo test" | "cargo nextest" => {
            (&["-q", "--quiet", "--fail-fast"], [unless(&["--no-fail-fast"], "--no-fail-fast"), ""])
        }
        // A result that Go kept from another run would hide a flake.
        "go test" => (&["-failfast"], [unless(&["-count"], "-count=1"), ""]),
        "jest" | "react-scripts test" => (
            &["--bail", "-b", "--watch", "--watchAll"],
            [unless(&["--verbose"], "--verbose"), if_bails("--bail=0")],
        ),
        "vitest" => (
            &["--bail", "--watch", "watch"],
            [unless(&["--reporter"], "--reporter=verbose"), if_bails("--bail=0")],
        ),
        "mocha" | "_mocha" => (
            &["--bail", "-b", "--watch", "-w", "--reporter", "-R"],
            ["--reporter tap", if_bails("--no-bail")],
        ),
        "ava" => (&["--fail-fast"], [unless(&["--tap", "-t"], "--tap"), if_bails("--no-fail-fast")]),
        "tap" => (&["--bail", "-b"], [if_bails("--no-bail"), ""]),
        "ctest" => (&["--stop-on-failure"], ["", ""]),
        name if name.starts_with("mvn ") => {
            (&["-ff", "--fail-fast"], [unless(&["-fae", "--fail-at-end"], "--fail-at-end"), ""])
        }
        name if name.starts_with("gradle ") => {
            (&["--fail-fast"], [unless(&["--continue"], "--continue"), ""])
        }
        _ => return Gain::Nothing,
    };
    let added = added.join(" ").trim().to_owned();
    let is_dropped = |at: usize| {
        let (word, previous) = (call.words[at].as_str(), call.words[at - 1].as_str());
        let is_value =
            matches!(previous, "--reporter" | "-R") || previous == "--bail" && word.parse::<u32>().is_ok();
        dropped.contains(&word.split('=').next().unwrap_or(word)) || is_value && dropped.contains(&previous)
    };
    // What follows `--`, or Go's packages, is no longer the runner's to read.
    let goes_first = program.name.starts_with("go ") || own.iter().any(|word| word == "--");
    let before = own.iter().position(|word| word == "--").map(|at| program.at + at - 1);
    let after = goes_first.then(|| before.unwrap_or(program.at + 1));
    let kept = call.edited(|at, _| {
        let word = if at > program.at && is_dropped(at) { "" } else { &call.text[call.ranges[at].clone()] };
        Some(if after == Some(at) { format!("{word} {added}").trim().to_owned() } else { word.to_owned() })
    });
    match (kept == call.text, goes_first || added.is_empty()) {
        (true, true) => Gain::Nothing,
        (true, false) => Gain::Appended(added),
        (false, true) => Gain::Rewritten(kept),
        (false, false) => Gain::Rewritten(format!("{kept} {added}")),
    }
}

/// The call, with the same files and exclusions, changed to mend what it finds.
pub fn fixing(call: &Call, program: &Program) -> Option<String> {
    let replacing = |flags: &[&str], with: &str| {
        call.edited(|at, word| (at > program.at && flags.contains(&word)).then(|| with.to_owned()))
    };
    match program.name.as_str() {
        "black" | "isort" | "ruff format" | "cargo fmt" | "rustfmt" => {
            Some(replacing(&["--check", "--check-only", "--diff", "-c"], ""))
        }
        "prettier" => Some(replacing(&["--check", "-c", "--list-different", "-l"], "--write")),
        "gofmt" | "shfmt" => Some(replacing(&["-d", "-l"], "-w")),
        "biome" => Some(format!("{} --write", replacing(&["ci"], "check"))),
        "ruff" | "eslint" | "standard" | "semistandard" | "ts-standard" | "xo" | "oxlint" => {
            Some(format!("{} --fix", replacing(&["--fix", "--no-fix", "--diff"], "")))
        }
        _ => None,
    }
}
