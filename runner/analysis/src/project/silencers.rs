//! The ways in which a change can silence a language's tests and linters, for the guardrails to look for.

use regex::Regex;
use serde_json::Value;

/// The patterns are regular expressions in which white space is ignored. Each may be empty.
pub struct Silencers {
    /// Matches the end of the path of a file that holds nothing but settings of tests or linters.
    pub settings_files: &'static str,
    /// Gives the parts that configure tests or linters, from the name and text of a file that holds other things too.
    pub manifest_settings: fn(&str, &str) -> Vec<String>,
    /// Matches the start of a comment or an attribute that tells a tool to look away.
    pub suppressions: &'static str,
}

/// The values at some `paths` of a TOML or JSON document. The paths are separated by white space.
pub(super) fn values_at(document: Option<Value>, paths: &str) -> Vec<String> {
    let mut document = document.unwrap_or_default();
    document.sort_all_objects();
    let value = |path| Some(format!("{path}={}", document.pointer(&format!("/{path}"))?));
    paths.split_whitespace().filter_map(value).collect()
}

pub(super) fn matches_of(pattern: &Regex, text: &str) -> Vec<String> {
    pattern.find_iter(text).map(|found| found.as_str().trim().to_owned()).collect()
}
