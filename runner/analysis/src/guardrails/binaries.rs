//! Bytes that no review can read. A new binary gets here only if the model once listed it as a test.

use super::change::is_binary;
use super::types::{FileEdit, GuardrailInput, Violation};

pub fn check(edit: &FileEdit, _: &GuardrailInput) -> Vec<Violation> {
    let what = match &edit.original {
        _ if !is_binary(&edit.new) || is_binary(&edit.original) => return Vec::new(),
        None => "adds a binary file, which no review can read",
        Some(_) => "turns a text file into a binary, which no review can read",
    };
    vec![Violation::new(None, what)]
}

/// A report may call for this, and a test run may do it by accident.
pub fn rewritten(edit: &FileEdit, _: &GuardrailInput) -> Vec<Violation> {
    let is_rewritten = is_binary(&edit.original) && is_binary(&edit.new) && edit.new != edit.original;
    is_rewritten.then(|| Violation::new(None, "rewrites a binary file")).into_iter().collect()
}
