//! The linters and formatters that a project uses, at the versions that it pins.

use super::PIP;
use super::declared::Declared;
use super::lock::Lock;
use super::sessions::Session;
use crate::project::bash;
use crate::project::files::Folder;
use crate::project::sources::Sources;

pub struct Linter {
    pub check: String,
    pub fix: Option<String>,
    /// From the repository's root.
    pub source: String,
    package: &'static str,
    requirements: Vec<String>,
}

struct Tool {
    package: &'static str,
    subcommand: Option<&'static str>,
    hooks: &'static [&'static str],
    /// Files that show that it is in use, by being there or by holding a text.
    settings: &'static [(&'static str, &'static str)],
    check: &'static str,
    fix: Option<&'static str>,
}

const TOOLS: [Tool; 5] = [
    Tool {
        package: "ruff",
        subcommand: Some("check"),
        hooks: &["ruff", "ruff-check"],
        settings: &[("ruff.toml", ""), (".ruff.toml", ""), ("pyproject.toml", "[tool.ruff")],
        check: "ruff check --no-fix --output-format=pylint",
        fix: Some("ruff check --fix --exit-zero"),
    },
    Tool {
        package: "flake8",
        subcommand: None,
        hooks: &["flake8"],
        settings: &[(".flake8", ""), ("setup.cfg", "[flake8]"), ("tox.ini", "[flake8]")],
        check: "flake8",
        fix: None,
    },
    Tool {
        package: "isort",
        subcommand: None,
        hooks: &["isort"],
        settings: &[],
        check: "isort --check-only",
        fix: Some("isort"),
    },
    Tool {
        package: "ruff",
        subcommand: Some("format"),
        hooks: &["ruff-format"],
        settings: &[("pyproject.toml", "[tool.ruff.format]")],
        check: "ruff format --check",
        fix: Some("ruff format"),
    },
    Tool {
        package: "black",
        subcommand: None,
        hooks: &["black"],
        settings: &[("pyproject.toml", "[tool.black]")],
        check: "black --check",
        fix: Some("black"),
    },
];

impl Linter {
    /// `any_will_do` takes a copy that is already there, so as to need no network.
    pub fn install(&self, any_will_do: bool) -> String {
        let present = if any_will_do { format!("command -v {} || ", self.package) } else { String::new() };
        bash::optional(&format!("{present}{PIP} {}", bash::words(&self.requirements)))
    }
}

/// Those that hooks, tasks or CI run. Where nothing runs any, those that have settings.
pub fn find(folder: Folder, sources: &Sources, declared: &Declared, session: &Session) -> Vec<Linter> {
    let step = |tool: &'static Tool| {
        let in_session = session
            .all_steps
            .iter()
            .filter_map(|step| Some((step, step.runs(tool.package, tool.subcommand)?)));
        sources.uses(tool.package, tool.subcommand).chain(in_session).next()
    };
    let any_is_run = TOOLS.iter().any(|tool| step(tool).is_some() || sources.hook(tool.hooks).is_some());
    let lock = Lock::read(folder);
    let linter = |tool: &'static Tool| {
        let (step, hook) = (step(tool), sources.hook(tool.hooks));
        let settings = tool
            .settings
            .iter()
            .find(|(file, text)| !any_is_run && folder.has(file) && folder.text(file).contains(text));
        let source = step.map(|(step, _)| step.source.clone()).or(hook.map(|hook| hook.source.to_owned()));
        let source = source.or(settings.map(|(file, _)| folder.path(file)))?;

        let words =
            step.map(|(_, words)| words).or(hook.map(|hook| hook.args.as_slice())).unwrap_or_default();
        let arguments = arguments(folder, tool.package, words);
        let pinned =
            hook.and_then(|hook| hook.version.as_ref()).map(|version| format!("{}=={version}", tool.package));
        let locked = || lock.reached_from(&[tool.package.to_owned()]).pins.into_iter().next();
        let version = pinned.or_else(locked).or_else(|| declared.requirement(tool.package).cloned());
        let mut requirements = vec![version.unwrap_or_else(|| tool.package.to_owned())];
        requirements.extend(
            hook.iter().flat_map(|hook| &hook.packages).filter(|name| !name.starts_with('-')).cloned(),
        );
        let fix = tool.fix.map(|fix| format!("{fix} {arguments}"));
        Some(Linter {
            check: format!("{} {arguments}", tool.check),
            fix,
            source,
            package: tool.package,
            requirements,
        })
    };
    TOOLS.iter().filter_map(linter).collect()
}

/// The project's own paths and choice of rules.
fn arguments(folder: Folder, package: &str, words: &[String]) -> String {
    let rule = regex::regex!(
        r"^(--(max-line-length|line-length|select|ignore|extend-ignore|extend-select|(extend-)?(exclude|skip|skip-glob|per-file-ignores)|profile|config)|-l)(=|$)"
    );
    let (mut options, mut paths) = (Vec::new(), Vec::new());
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        // ruff's takes no value.
        if rule.is_match(word) || package == "black" && word.starts_with("--force-exclude") {
            let option: Vec<_> =
                [word].into_iter().chain(if word.contains('=') { None } else { words.next() }).collect();
            options.extend(
                Some(option).filter(|option| !option.concat().contains(['$', '{'])).into_iter().flatten(),
            );
        } else if matches!(word, "-S" | "--skip-string-normalization") {
            options.push(word);
        } else if folder.has(word.trim_start_matches("./"))
            || folder.has_folder(word.trim_start_matches("./"))
        {
            paths.push(word);
        }
    }
    if paths.is_empty() {
        paths.push(".");
    }
    bash::words(options.into_iter().chain(paths))
}
