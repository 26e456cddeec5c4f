//! Picks the few lines of a failing test's output that show the failure.

use std::collections::BTreeSet;

use regex::regex;

use crate::Untrusted;

const MAX_LINES: usize = 6;
const MAX_LINE_CHARS: usize = 200;

/// Of the lines that the `passing` run does not print too: those that state an error or a mismatch, or else
/// the last ones.
pub(super) fn failure_lines(failing: &Untrusted, passing: Option<&Untrusted>) -> Untrusted {
    let lines = |output: &Untrusted| -> Vec<_> {
        output.as_data().lines().map(|line| Untrusted::new(line).one_line(MAX_LINE_CHARS)).collect()
    };
    let mut seen: BTreeSet<_> = passing.map(lines).into_iter().flatten().collect();
    let mut new = lines(failing);
    new.retain(|line| line.as_data().contains(char::is_alphanumeric) && seen.insert(line.clone()));
    let states_failure = regex!(
        r"^E |^[A-Za-z.:$_]*(Error|Exception)(:| \[|$)|(?i:^assertion|panicked at|^panic:|^(- |\+ )?(expected|received|actual|left|right|got|want):|(^| )got .*want|expected .*(got|but))"
    );
    let stated: Vec<_> =
        new.iter().filter(|line| states_failure.is_match(line.as_data())).take(MAX_LINES).collect();
    let shown =
        if stated.is_empty() { new[new.len().saturating_sub(MAX_LINES)..].iter().collect() } else { stated };
    Untrusted::new(shown.into_iter().map(Untrusted::as_data).collect::<Vec<_>>().join("\n"))
}
