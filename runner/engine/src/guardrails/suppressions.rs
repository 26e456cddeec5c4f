//! Comments and attributes that tell a linter, a type checker or a coverage tool to look away.

use regex::regex;

use super::change::{Stock, added, line_number, text};
use super::{Breach, FileEdit, Inspection};

pub fn check(edit: &FileEdit, _: &Inspection) -> Vec<Breach> {
    if regex!(r"(?i)\.(md|rst|txt|adoc)$").is_match(&edit.path) {
        return Vec::new();
    }
    let (old, new) = (text(&edit.old), text(&edit.new));
    // An edited line may keep those that it had.
    let mut had = Stock::of(added(&new, &old).into_iter().flat_map(|(_, line)| suppressions(line)));
    let breach = |(at, line)| {
        let suppression = suppressions(line).find(|one| !had.take(one))?;
        Some(Breach::new(line_number(at), format!("adds a suppression: {suppression:.80}")))
    };
    added(&old, &new).into_iter().filter_map(breach).collect()
}

/// Each with the rules that it names, so that a longer list is a new suppression.
fn suppressions(line: &str) -> impl Iterator<Item = &str> {
    let pattern = regex!(
        r"(?x)
        \#\s*( (?i:((flake8|ruff):\s*)?noqa) | nosec | (type|pyright|ty):\s*ignore | mypy:\s*(ignore|disable)
             | pylint:\s*(disable|skip) | pragma:?\s*no\s*(cover|branch) | (fmt|isort|yapf):\s*(off|skip|disable)
             | shellcheck\s+disable | pragma\s+(GCC|clang)\s+diagnostic\s+ignored | pragma\s+warning ).*
        | (//|/\*)\s*( (eslint|oxlint|tslint|jshint|stylelint)[-:\s]\s*(disable|ignore) | eslint\s.*(off|:\s*0)
             | @ts-(ignore|nocheck|expect-error) | (prettier|biome|deno-lint)-ignore | (istanbul|c8|v8)\s+ignore
             | node:coverage\s+(ignore|disable) | (?i:nolint) | lint:(file-)?ignore | NOSONAR | NOPMD | CHECKSTYLE[:.]OFF
             | spotless:off | clang-format\s+off | cppcheck-suppress | LCOV_EXCL ).*
        | \#!?\[\s*(cfg_attr\(.*)?( (allow|expect)\s*\( | rustfmt::skip | coverage\(off ).*
        | @Suppress(FB)?(Warnings)?\b.*
        | \b(filterwarnings|simplefilter)\(\s*.ignore.*"
    );
    pattern.find_iter(line).map(|found| found.as_str().trim_end())
}
