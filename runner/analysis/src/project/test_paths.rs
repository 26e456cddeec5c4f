//! Telling tests from product code by their paths, in any language.

use regex::regex;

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
