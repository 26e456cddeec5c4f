//! Comments and attributes that tell a linter, a type checker or a coverage tool to look away.

use std::collections::BTreeSet;

use regex::regex;

use super::change::{Stock, added, first_difference, line_number, text};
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
    let mut breaches: Vec<_> = added(&old, &new).into_iter().filter_map(breach).collect();
    if breaches.is_empty() && edit.path.ends_with(".rs") && edit.new.is_some() {
        let [before, after] = [&old, &new].map(|text| lint_levels(text));
        let gained = after.difference(&before).find(|(level, _)| matches!(*level, "allow" | "expect"));
        let is_raised = |(level, lint): &&(&str, &str)| {
            matches!(*level, "warn" | "deny" | "forbid")
                && !after.contains(&("deny", lint))
                && !after.contains(&("forbid", lint))
        };
        let lowered = gained.or_else(|| before.difference(&after).find(is_raised));
        let breach = |(_, lint): &(_, &str)| {
            Breach::new(first_difference(&old, &new), format!("lowers the level of the lint {lint:.80}"))
        };
        breaches.extend(lowered.map(breach));
    }
    breaches
}

/// Each level and lint in Rust's attributes, which may span lines.
fn lint_levels(text: &str) -> BTreeSet<(&str, &str)> {
    let attributes = regex!(r"#!?\[(allow|expect|warn|deny|forbid)\(([^\]]*)\)\]").captures_iter(text);
    let lints = |(_, [level, listed]): (_, [_; 2])| {
        regex!(r#"//.*|"[^"]*"|([\w:]+)"#)
            .captures_iter(listed)
            .filter_map(move |word| Some((level, word.get(1)?.as_str())))
    };
    attributes.map(|attribute| attribute.extract()).flat_map(lints).collect()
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
