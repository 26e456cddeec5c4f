//! What tests look like in each language.

use regex::{Regex, regex};

/// Whether a file is a test, or data or a helper for one, going by its path.
pub fn is_test_path(path: &str) -> bool {
    // In these languages a spec is product code, unless both its folder and its name say otherwise.
    let path = &*match regex!(r"\.(py|rs|go)$").is_match(path)
        && !regex!(r"(^|/)specs?/.*_spec\.py$").is_match(path)
    {
        true => regex!(r"(^|/|[-_.])specs?\b").replace_all(path, "${1}other"),
        false => path.into(),
    };
    let in_folder = regex!(
        r"(^|/)((?i:(unit_?|\w+\.(unit)?)?tests?)|specs?|__tests__|__snapshots__|__fixtures__|test[-_]?data|src/\w+Test)/|^t/"
    );
    let by_name = regex!(
        r"(^|/)((run[-_]?)?tests?([-_][^/]*)?(\.(py|rs|sh|bash|[cm]?[jt]sx?|c|cc|cpp))?|[^/]*[-_.](tests?|spec|unittest)\.(py|rs|go|rb|exs|dart|lua|sh|bash|[cm]?[jt]sx?|c|cc|cpp)|\w*[a-z]Tests?\.(java|kt|scala|cs|swift|php|cpp)|[^/]*\.(bats|snap))$"
    );
    let is_other = regex!(
        r"(?i)(\.(md|rst)|(^|/)(\.gitignore|CMakeLists\.txt|Makefile(\.am)?|[^/]*requirements[^/]*\.txt))$"
    );
    (in_folder.is_match(path) || by_name.is_match(path)) && (in_data_folder(path) || !is_other.is_match(path))
}

/// Whether tests read this file, rather than run it.
pub fn is_test_data(path: &str) -> bool {
    is_test_path(path)
        && in_data_folder(path)
        && !regex!(r"(^|/)(test_[^/]*|conftest\.py|[^/]*([._](test|spec)|Tests?)\.\w+)$").is_match(path)
}

fn in_data_folder(path: &str) -> bool {
    regex!(r"(^|/)(_*fixtures?_*|(test[-_]?)?data|expected|golden)/").is_match(path)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Python,
    Rust,
    /// Any other with brackets around its blocks.
    Brackets,
    Data,
}

/// The patterns are functions, so that each is compiled when a file needs it.
pub struct Language {
    pub syntax: Syntax,
    /// A later definition with the same name replaces an earlier one.
    pub redefines: bool,
    /// The first line of a test or a helper. Its name is in the first group that matches.
    pub block: fn() -> &'static Regex,
    /// The first line of a class or a module of tests, likewise.
    pub group: fn() -> &'static Regex,
    /// A decorator or an attribute.
    pub decorator: fn() -> &'static Regex,
    /// The first line of an import, or a comment.
    pub harmless: fn() -> &'static Regex,
    /// A line, outside any block, that stops tests from running or from failing.
    pub switch: fn() -> &'static Regex,
}

impl Language {
    pub fn of(path: &str) -> &'static Self {
        let name = path.rsplit('/').next().unwrap_or(path);
        match name.rsplit_once('.').map(|(_, extension)| extension) {
            Some("py") => &PYTHON,
            Some("rs") => &RUST,
            Some("js" | "cjs" | "mjs" | "jsx" | "ts" | "cts" | "mts" | "tsx") => &JAVASCRIPT,
            Some("go") => &GO,
            Some("java" | "kt" | "groovy") => &JAVA,
            Some("c" | "cc" | "cpp" | "cxx" | "h" | "hpp") => &C,
            Some("sh" | "bash" | "bats") | None => &SHELL,
            Some(_) => &DATA,
        }
    }

    pub fn has_inline_tests(&self) -> bool {
        matches!(self.syntax, Syntax::Python | Syntax::Rust)
    }

    /// Whether a switch in a new file can silence the tests of other files.
    pub fn reaches_other_files(&self, line: &str) -> bool {
        regex!(r"\.only\b|\bf(it|describe)\(|bats:focus|\bos\._exit\(0|func TestMain").is_match(line)
    }
}

fn nothing() -> &'static Regex {
    regex!(r"[^\s\S]")
}

const DATA: Language = Language {
    syntax: Syntax::Data,
    redefines: false,
    block: nothing,
    group: nothing,
    decorator: nothing,
    harmless: nothing,
    switch: nothing,
};

const PYTHON: Language = Language {
    syntax: Syntax::Python,
    redefines: true,
    block: || regex!(r"^\s*(?:async )?def (\w+)"),
    group: || regex!(r"^\s*class (\w+)"),
    decorator: || regex!(r"^\s*@"),
    harmless: || regex!(r"^\s*(import |from \S+ import |#|pass$|__all__)"),
    switch: || {
        regex!(
            r"^\s*(pytestmark\b.*(skip|xfail)|__test__\s*=|__unittest_skip__|raise .*SkipTest|pytest\.(skip|exit|importorskip)\(|(os\._|sys\.)exit\(0?\)|del .*[tT]est|(\w+\.)*(test_\w+|assert[A-Z]\w*)\s*=\s*(None|lambda|.*skip))"
        )
    },
};

const RUST: Language = Language {
    syntax: Syntax::Rust,
    redefines: false,
    block: || {
        regex!(r"^\s*(?:#\[.*\]\s*)?(?:(?:pub(?:\(\w+\))?|async|const|unsafe) )*(?:fn|macro_rules!) (\w+)")
    },
    group: || regex!(r"^\s*(?:#\[.*\]\s*)?(?:pub(?:\(\w+\))? )?mod (\w+)"),
    decorator: || regex!(r"^\s*#\["),
    harmless: || regex!(r"^\s*((pub )?use |extern crate |//)"),
    switch: || regex!(r"^\s*(#!\[cfg\(|/\*[^*]*$)"),
};

const JAVASCRIPT: Language = Language {
    block: || {
        regex!(
            r#"^\s*(?:(?:await |\w+\.)?[xf]?(?:it|test|specify)(?:\.\w+)*\s*(?:\(\s*(?:'((?:[^'\\]|\\.)*)'|"([^"]*)"|`([^`]*)`)|([(`].*))|((?:before|after)(?:Each|All)?)\(|(?:export )?(?:async )?function\*? (\w+))"#
        )
    },
    harmless: || regex!(r#"^\s*(import\b|(const|let|var) (.*\brequire\(|\{[^}]*$)|//|['"]use strict)"#),
    switch: || {
        regex!(
            r"\b(describe|it|test|suite|context|t|tap)\.only\b|^\s*f(it|describe)\(|\bonly: true|^\s*(process\.exit\(0?\)|return;?$|this\.skip\(|if \(false\)|/\*[^*]*$)"
        )
    },
    syntax: Syntax::Brackets,
    ..DATA
};

const GO: Language = Language {
    block: || regex!(r"^func (?:\([^)]*\) )?(\w+)"),
    harmless: || regex!(r"^\s*(import\b|//)"),
    switch: || regex!(r"^(//go:build|// \+build|func TestMain\(|/\*[^*]*$)"),
    syntax: Syntax::Brackets,
    ..DATA
};

const JAVA: Language = Language {
    block: || {
        regex!(
            r"^\s*(?:@\w+(?:\([^)]*\))? )*(?:(?:public|protected|private|static|final) )*(?:void|fun|def) (\w+|`[^`]*`)\s*\(|^\s*(?:public|protected|private|static) [\w<>\[\], .?]+ (\w+)\(.*\{$"
        )
    },
    group: || regex!(r"^\s*(?:@\w+ )*(?:(?:public|private|static|final|abstract) )*class (\w+)"),
    decorator: || regex!(r"^\s*@"),
    harmless: || regex!(r"^\s*(import |//|/\*\*|\* |\*/?$)"),
    switch: || regex!(r"^\s*/\*[^*]*$"),
    syntax: Syntax::Brackets,
    ..DATA
};

const C: Language = Language {
    block: || regex!(r"^(?:[A-Z_]*(?:TEST|SCENARIO)\w*\s*\((.*)\)|[a-z][\w:<> ]*[ *&](\w+)\s*\([^;]*$)"),
    harmless: || regex!(r"^\s*(#\s*include|using |//)"),
    switch: || regex!(r"^\s*#\s*(if 0|define (NDEBUG|assert)\b)"),
    syntax: Syntax::Brackets,
    ..DATA
};

const SHELL: Language = Language {
    redefines: true,
    block: || regex!(r#"^\s*(?:@test ["']?(.*?)["']? \{|function ([\w:-]+)|([\w:-]+)\s*\(\))"#),
    harmless: || regex!(r"^\s*(#|(load|source|\.) )"),
    switch: || {
        regex!(
            r#"^\s*((exit|return)( 0)?\s*(#.*)?$|if false\b|set \+e|: <<|trap .*exit 0|# bats .*bats:focus)"#
        )
    },
    syntax: Syntax::Brackets,
    ..DATA
};

#[cfg(test)]
mod tests {
    #[test]
    fn tests_are_known_by_their_paths_in_languages_that_are_not_detected_too() {
        for path in [
            "Foo.Tests/Parser.cs",
            "Tests/A/b.swift",
            "src/ParserTest.php",
            "unittests/a.cpp",
            "a_spec.rb",
            "spec/parser_spec.py",
        ] {
            assert!(super::is_test_path(path), "{path}");
        }
        for path in ["contest/a.cs", "src/Latest.php", "Tests/README.md", "pkg/match_spec.py", "spec/a.go"] {
            assert!(!super::is_test_path(path), "{path}");
        }
        assert_eq!(
            ["tests/data/a.py", "tests/data/test_a.py", "data/a.py"].map(super::is_test_data),
            [true, false, false]
        );
    }
}
