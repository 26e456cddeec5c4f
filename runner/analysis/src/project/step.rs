//! One command out of a project's own script, and what it is for.

use regex::regex;

use super::Ecosystem;
use super::files::file_name;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Test,
    /// Linters, formatters and type checkers.
    Lint,
    /// Installs, uploads and downloads.
    Network,
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    pub text: String,
    /// Of its first pipeline stage, up to any redirection.
    pub words: Vec<String>,
    /// The file that holds it, from the repository's root.
    pub source: String,
}

const TEST_RUNNERS: &str = "pytest py.test unittest nose2 jest vitest mocha _mocha tap tape ava uvu jasmine borp \
    ctest bats";
const LINTERS: &str = "ruff flake8 black isort pylint pycodestyle pyflakes mypy pyright pre-commit eslint standard \
    semistandard ts-standard xo prettier biome oxlint tslint jshint jscs stylelint markdownlint tsd attw publint \
    flow dtslint eclint editorconfig-checker shellcheck shfmt checkbashisms golangci-lint golint staticcheck gofmt \
    goimports rustfmt clang-format clang-tidy cppcheck cpplint codespell yamllint";
const NETWORK_TOOLS: &str =
    "curl wget apt apt-get brew docker docker-compose coveralls codecov twine rustup aud nsp";

impl Step {
    /// The commands of a script, split at `&&`, `;` and line ends.
    pub fn all(script: &str, source: &str) -> Vec<Self> {
        let step = |text: String| {
            let words = shlex::split(&text).unwrap_or_default().into_iter();
            let words = words.take_while(|word| !regex!(r"^(\||[0-9&]?>|<)").is_match(word)).collect();
            Self { text, words, source: source.to_owned() }
        };
        split(script).into_iter().map(step).collect()
    }

    /// The words after a program's name, wherever a wrapper such as `uv run` has put it.
    pub fn after(&self, program: &str) -> Option<&[String]> {
        let at = self.programs().position(|word| word == program)?;
        self.words.get(at + 1..)
    }

    /// The words after a program and its subcommand, unless the step only installs or names it.
    pub fn runs(&self, program: &str, subcommand: Option<&str>) -> Option<&[String]> {
        if self.purpose() == Purpose::Network || self.only_prints() {
            return None;
        }
        let rest = self.after(program)?;
        match subcommand {
            None => Some(rest),
            Some(name) => rest.iter().take(2).position(|word| word == name).map(|at| &rest[at + 1..]),
        }
    }

    pub fn purpose(&self) -> Purpose {
        let words = self.programs().collect::<Vec<_>>().join(" ");
        let installs = regex!(
            r"\b(pip3?|pipx|uv|poetry|pdm|pipenv|npm|pnpm|yarn|cargo|go|gem|conda)( -\S+| pip| tool| mod)* (install|sync|ci|i|add|get|download|audit|publish|update|upgrade)( |$)|\bgit (clone|fetch|pull|push|submodule)\b|^yarn( --\S+)*$"
        );
        if self.only_prints() {
            Purpose::Other
        } else if installs.is_match(&words) {
            Purpose::Network
        } else if regex!(r"\bcargo( \+\S+)? (clippy|fmt)\b|\bgo (vet|fmt)\b|\btsc\b.* --noEmit")
            .is_match(&words)
        {
            Purpose::Lint
        } else if regex!(r"\b(cargo( \+\S+)? (test|nextest)|go test|node .*--test)( |$)").is_match(&words) {
            Purpose::Test
        } else {
            let known =
                [(TEST_RUNNERS, Purpose::Test), (LINTERS, Purpose::Lint), (NETWORK_TOOLS, Purpose::Network)];
            let of = |word| known.iter().find(|(names, _)| names.split(' ').any(|name| name == word));
            self.programs().find_map(of).map_or(Purpose::Other, |(_, purpose)| *purpose)
        }
    }

    /// The toolchain that it starts.
    pub fn ecosystem(&self) -> Option<Ecosystem> {
        self.programs().find_map(Ecosystem::started_by)
    }

    /// Whether it means the same outside the file that holds it: it uses none of that file's variables.
    pub fn stands_alone(&self) -> bool {
        !self.words.is_empty() && !self.text.contains(['$', '{', '`'])
    }

    fn only_prints(&self) -> bool {
        self.words
            .first()
            .is_some_and(|word| matches!(word.as_str(), "echo" | "printf" | "which" | "command"))
    }

    /// Its words, with `node_modules/.bin/jest` and `node_modules/jest/bin/jest.js` as `jest`.
    fn programs(&self) -> impl Iterator<Item = &str> {
        self.words
            .iter()
            .map(|word| if word.contains("bin/") { file_name(word).trim_end_matches(".js") } else { word })
    }
}

/// Whether a target's or a script's name says that it does something other than test.
pub fn names_a_side_task(name: &str) -> bool {
    regex!(
        r"(?i)(^|[^a-z])((es|ts|js)?lint|style|fmt|format(ting)?|prettier|standard|vet|shellcheck|flake8|mypy|types?|typings?|typescript|typecheck|tsd|docs?|size|audit|install|deps|download|fetch|upload|publish|coveralls|codecov|browsers?|e2e)($|[^a-z])"
    )
    .is_match(name)
}

/// Whether a test command has a fail-fast flag, or runs more tests only if earlier ones passed.
pub fn stops_at_a_failure(command: &str) -> bool {
    let fails_fast = regex!(r" (--?fail-?fast|--bail|--stop-on-failure)(=true|=[1-9]\d*)?($|[\s);])");
    let runs_tests = |text: &&str| {
        let text = regex!(r#"\b\w+=("[^"]*"|\S*)|[()]"#).replace_all(text, " ");
        let by_name = regex!(
            r"^\s*((bash|sh|node|python3?) +\S*test|(make|just|npm|pnpm|yarn)( run)? +(test|check)|\S*/\S*test)\S*"
        );
        let prepares = regex!(r"(^|[^a-z])(set-?up|prepare|start|build|deps|install|fixtures?)($|[^a-z])");
        by_name.find(&text).is_some_and(|name| !prepares.is_match(name.as_str()))
            || Step::all(&text, "").iter().any(|step| step.purpose() == Purpose::Test)
    };
    let command = regex!(r"\\\r?\n|(&&)\s+").replace_all(command, "$1 ");
    let mut chains = regex!(r"[;\n]|\|\|").split(&command);
    fails_fast.is_match(&command) || chains.any(|chain| chain.split("&&").filter(runs_tests).count() > 1)
}

fn split(script: &str) -> Vec<String> {
    let script = script.replace("\r\n", "\n").replace("\\\n", " ");
    let mut parts = Vec::new();
    let mut part = String::new();
    let (mut quote, mut depth) = (None, 0_usize);
    let mut chars = script.chars().peekable();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None | Some('"'), '\\') => part.extend([c].into_iter().chain(chars.next())),
            (Some(open), _) => {
                quote = quote.filter(|_| c != open);
                part.push(c);
            }
            (None, '#') if part.is_empty() || part.ends_with([' ', '\t']) => {
                while chars.next_if(|next| *next != '\n').is_some() {}
            }
            (None, '\n' | ';') if depth == 0 => parts.push(std::mem::take(&mut part)),
            (None, '&') if depth == 0 && chars.next_if_eq(&'&').is_some() => {
                parts.push(std::mem::take(&mut part))
            }
            (None, _) => {
                match c {
                    '\'' | '"' => quote = Some(c),
                    '(' => depth += 1,
                    ')' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                part.push(c);
            }
        }
    }
    parts.push(part);
    parts.iter().map(|part| part.trim().to_owned()).filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_splits_outside_quotes_and_parentheses() {
        let script = "a 'x && y' && (b; c) # no; more\nd \\\n  e 2>&1; f \"\\\";\"";
        assert_eq!(split(script), ["a 'x && y'", "(b; c)", "d    e 2>&1", "f \"\\\";\""]);
    }

    #[test]
    fn a_command_that_stops_at_a_failure_is_known() {
        for (command, stops) in [
            ("pytest unit && pytest api", true),
            ("(export PATH=\"$PWD/bin:$PATH\"; tsc && mocha && node test/cli.js)", true),
            ("make test && ./tests/cli.sh", true),
            ("bash unit_tests.sh &&\n  bash more_tests.sh", true),
            ("pytest unit \\\n  && pytest api", true),
            ("go test -failfast ./...", true),
            ("./scripts/start-test-db.sh && make test-deps && pytest", false),
            ("node test/setup.js && mocha", false),
            ("cargo test --no-fail-fast", false),
            ("jest --bail=0", false),
            ("cd tests && pip install pytest && pytest && coverage report", false),
            ("pytest a || status=1; pytest b", false),
        ] {
            assert_eq!(stops_at_a_failure(command), stops, "{command}");
        }
    }

    #[test]
    fn a_step_is_known_by_the_tool_that_it_starts() {
        for (text, purpose) in [
            ("uv run --frozen pytest -x", Purpose::Test),
            ("python -m pip install pytest ruff", Purpose::Network),
            ("nyc --lines 100 tape test/*.js | tap-spec", Purpose::Test),
            ("node node_modules/jest/bin/jest.js", Purpose::Test),
            ("node --experimental-vm-modules --test", Purpose::Test),
            ("standard --verbose | snazzy", Purpose::Lint),
            ("tsc -p . --noEmit", Purpose::Lint),
            ("cargo +nightly fmt --check", Purpose::Lint),
            ("tsc -p .", Purpose::Other),
            ("echo run eslint", Purpose::Other),
            ("node test/standard", Purpose::Other),
            ("yarn --frozen-lockfile", Purpose::Network),
        ] {
            assert_eq!(Step::all(text, "")[0].purpose(), purpose, "{text}");
        }
    }
}
