//! Comments and attributes that tell a linter, a type checker or a coverage tool to look away.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Regex, regex};

use super::change::{Multiset, added, first_difference, line_number, text};
use super::configuration::any_ecosystems;
use super::types::{FileEdit, GuardrailInput, Violation};

pub fn check(edit: &FileEdit, _: &GuardrailInput) -> Vec<Violation> {
    if regex!(r"(?i)\.(md|rst|txt|adoc)$").is_match(&edit.path) {
        return Vec::new();
    }
    let (old, new) = (text(&edit.old), text(&edit.new));
    // An edited line may keep those that it had.
    let mut had = Multiset::of(added(&new, &old).into_iter().flat_map(|(_, line)| suppressions(line)));
    let violation = |(at, line)| {
        let suppression = suppressions(line).find(|one| !had.take(one))?;
        Some(Violation::new(line_number(at), format!("adds a suppression: {suppression:.80}")))
    };
    let mut violations: Vec<_> = added(&old, &new).into_iter().filter_map(violation).collect();
    let rust_levels: fn(&str) -> LintLevels = lint_levels;
    let levels = match edit.path.rsplit(['/', '.']).next() {
        Some("rs") => rust_levels,
        Some("Makefile" | "GNUmakefile" | "makefile" | "mk") => compiler_warnings,
        _ => return violations,
    };
    if violations.is_empty() && edit.new.is_some() {
        let original = text(&edit.original);
        let [original, before, after] = [&original, &old, &new].map(|text| levels(text));
        let gained = after.difference(&before).find(|it| it.0 == LintLevel::Allow && !original.contains(it));
        let is_lost = |it: &&(LintLevel, &str)| {
            it.0 > LintLevel::Allow && original.contains(it) && !after.contains(&(LintLevel::Deny, it.1))
        };
        let lowered = gained.or_else(|| before.difference(&after).find(is_lost));
        let line = first_difference(&old, &new);
        violations.extend(
            lowered.map(|(_, lint)| Violation::new(line, format!("lowers the level of the lint {lint:.80}"))),
        );
    }
    violations
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LintLevel {
    Allow,
    Warn,
    Deny,
}

type LintLevels<'a> = BTreeSet<(LintLevel, &'a str)>;

/// From Rust's attributes, which may span lines.
fn lint_levels(text: &str) -> LintLevels<'_> {
    let mut levels = LintLevels::new();
    for attribute in regex!(r"#!?\[(allow|expect|warn|deny|forbid)\(([^\]]*)\)\]").captures_iter(text) {
        let (_, [level, listed]) = attribute.extract();
        let level = match level {
            "allow" | "expect" => LintLevel::Allow,
            "warn" => LintLevel::Warn,
            _ => LintLevel::Deny,
        };
        let words = regex!(r#"//.*|"[^"]*"|([\w:]+)"#).captures_iter(listed);
        levels.extend(words.filter_map(|word| Some((level, word.get(1)?.as_str()))));
    }
    levels
}

fn compiler_warnings(makefile: &str) -> LintLevels<'_> {
    let flags = regex!(r"#.*|(-Wno-[\w=-]+|-DNDEBUG)|(-W[a-z][\w=-]{2,})").captures_iter(makefile);
    let level =
        |flag: regex::Captures<'_>| if flag.get(1).is_some() { LintLevel::Allow } else { LintLevel::Warn };
    flags.filter_map(|flag| flag.get(1).or(flag.get(2)).map(|name| (level(flag), name.as_str()))).collect()
}

/// Each with the rules that it names, so that a longer list is a new suppression.
fn suppressions(line: &str) -> impl Iterator<Item = &str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| any_ecosystems(|it| it.suppressions, "(", ").*"));
    PATTERN.find_iter(line).map(|found| found.as_str().trim_end())
}
