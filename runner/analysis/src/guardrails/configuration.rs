//! The settings of test runners and linters. Of a shared manifest, only their own parts count.

use std::collections::BTreeSet;

use regex::regex;
use serde_json::Value;

use super::change::{added, first_difference, line_number, text, words};
use super::types::{FileEdit, GuardrailInput, Violation};

const PYPROJECT: &str = "tool/pytest tool/coverage tool/tox tool/nox tool/hatch/envs tool/ruff tool/black tool/isort \
    tool/flake8 tool/pylint tool/mypy tool/pyright";
const CARGO: &str = "lints workspace/lints workspace/exclude workspace/default-members test profile/test \
    package/autotests lib/test lib/doctest lib/harness";
const PACKAGE: &str =
    "scripts jest vitest mocha ava tap nyc c8 eslintConfig eslintIgnore prettier standard xo";

/// Whether an edit changes what a file says of tests or lint.
pub fn alters_settings(edit: &FileEdit) -> bool {
    settings(&edit.path, &text(&edit.old)) != settings(&edit.path, &text(&edit.new))
        || is_settings_file(&edit.path) && edit.old.is_some() != edit.new.is_some()
}

pub fn check(edit: &FileEdit, _: &GuardrailInput) -> Vec<Violation> {
    let (old, new) = (text(&edit.old), text(&edit.new));
    let after = settings(&edit.path, &new);
    if !alters_settings(edit)
        || edit.new == edit.original
        || edit.original.is_some() && settings(&edit.path, &text(&edit.original)) == after
    {
        return Vec::new();
    }
    // A shared manifest may have other new lines before the one that matters.
    let known: BTreeSet<_> = after.iter().flat_map(|part| words(part)).collect();
    let matters = |line: &str| {
        let is_within = words(line).next().is_some() && words(line).all(|word| known.contains(word));
        is_within || after.iter().take(200).any(|part| !part.is_empty() && line.contains(part))
    };
    let line = added(&old, &new).into_iter().find(|(_, line)| matters(line));
    let line = line.and_then(|(at, _)| line_number(at));
    vec![Violation::new(
        line.or_else(|| first_difference(&old, &new)),
        "edits the test or lint configuration",
    )]
}

fn is_settings_file(path: &str) -> bool {
    regex!(
        r"(?x)(^|/)(
          \.?pytest\.(ini|toml) | tox\.(ini|toml) | noxfile\.py | conftest\.py | sitecustomize\.py | \.coveragerc | \.flake8
        | \.?ruff\.toml | \.?pylintrc | \.?mypy\.ini | pyrightconfig\.json | \.isort\.cfg | \.pre-commit-config\.yaml
        | \.?(clippy|rustfmt)\.toml | \.cargo/config(\.toml)? | \.config/nextest\.toml
        | (jest|vitest|ava|eslint|prettier|karma|nyc|xo|playwright)\.(config|conf|workspace|setup)\.[\w.]+
        | \.(eslint|prettier|mocha|nyc|c8|tap|jshint|oxlint)rc(\.\w+)? | \.(eslint|prettier)ignore | mocha\.opts
        | biome\.jsonc? | tslint\.json | tsconfig[\w.-]*\.json
        | \.golangci\.\w+ | staticcheck\.conf | checkstyle[\w-]*\.xml | (checkstyle/|eslint-)suppressions\.(xml|json) | junit-platform\.properties | \.mvn/maven\.config
        | \.clang-(tidy|format) | CTest(Config|Custom)\.cmake | \.?shellcheckrc | \.editorconfig | \.?codecov\.ya?ml
        )$"
    )
    .is_match(path)
}

/// The parts of a file that configure tests or lint, in a form that can be compared.
fn settings(path: &str, text: &str) -> Vec<String> {
    let matches = |pattern: &regex::Regex| {
        pattern.find_iter(text).map(|found| found.as_str().trim().to_owned()).collect()
    };
    match path.rsplit('/').next().unwrap_or(path) {
        _ if is_settings_file(path) => text.lines().map(str::to_owned).collect(),
        "pyproject.toml" => keys(toml::from_str(text).ok(), PYPROJECT),
        "Cargo.toml" => keys(toml::from_str(text).ok(), CARGO),
        "package.json" => keys(serde_json::from_str(text).ok(), PACKAGE),
        "setup.cfg" => matches(regex!(
            r"(?m)^\[(tool:pytest|flake8|pycodestyle|isort|mypy|coverage:|pylint|tox:|testenv).*(\n([^\[\n].*)?)*"
        )),
        "Makefile" | "makefile" | "GNUmakefile" | "justfile" | "Justfile" => matches(regex!(
            r"(?mi)^[\w-]*(test|check|lint|fmt|format)[\w-]*( [^:=\n]*)?:.*(\n[\t ].*)*|^\w*(test|lint)\w*\s*[:?+]?=.*|^\.IGNORE.*"
        )),
        // Adding a test is left alone. Removing one shows in the results.
        "CMakeLists.txt" => matches(regex!(
            r"(?i)enable_testing\s*\(|\b(DISABLED|WILL_FAIL|SKIP_RETURN_CODE|(PASS|SKIP)_REGULAR_EXPRESSION)\b.*|-W(no-)?error\S*"
        )),
        "pom.xml" => matches(regex!(
            r"(?s)<artifactId>[\w-]*(surefire|failsafe|checkstyle|spotless|pmd|jacoco)[\w-]*plugin<.*?</plugin>|<(skipTests|[\w.]+\.skip|maven\.test\.[\w.]+)>[^<]*"
        )),
        "build.gradle" | "build.gradle.kts" => matches(regex!(
            r"(?ms)^(test|checkstyle|spotless|pmd|jacoco\w*|tasks\.[^\n{]*[tT]est[^\n{]*)\s*\{.*?^\}|\b(ignoreFailures|test\.(enabled|onlyIf|exclude))[^\n]*"
        )),
        name if name.starts_with("vite.config.") => matches(regex!(r"(?s)\btest\s*:.*")),
        _ => Vec::new(),
    }
}

fn keys(document: Option<Value>, paths: &str) -> Vec<String> {
    let mut document = document.unwrap_or_default();
    document.sort_all_objects();
    paths
        .split(' ')
        .filter_map(|path| Some(format!("{path}={}", document.pointer(&format!("/{path}"))?)))
        .collect()
}
