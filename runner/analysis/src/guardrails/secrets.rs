//! Text that looks like a credential. A finding never repeats it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use regex::regex;

use super::change::{added, line_number, text};
use super::types::{FileEdit, GuardrailInput, Violation};

pub fn check(edit: &FileEdit, _: &GuardrailInput) -> Vec<Violation> {
    // Published bytes leak whatever encoding their mark claims, so they are searched as they stand too.
    let versions = [&edit.original, &edit.old, &edit.new];
    let found = added_secrets(versions.map(text));
    let as_they_stand = versions.map(|bytes| String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()));
    if found.is_empty() { added_secrets(as_they_stand) } else { found }
}

fn added_secrets([original, old, new]: [Cow<str>; 3]) -> Vec<Violation> {
    let mut lines = added(&old, &new);
    let is_key_header = |line: &str| regex!(r#"PRIVATE KEY( BLOCK)?-----["'`]"#).is_match(line);
    let adds_key_body = lines.iter().any(|(_, line)| regex!(r"[A-Za-z0-9+/]{40}").is_match(line));
    if adds_key_body {
        // Its header may have come in an earlier round, or have outlived it.
        lines.extend(added(&original, &new).into_iter().filter(|(_, line)| is_key_header(line)));
        lines.sort_unstable();
        lines.dedup();
    }
    // Code that reads keys names their first line, and AWS's manuals use keys that end like this.
    let is_mere_name = |line: &str, secret: &str| {
        regex!(r"^(AKIA|ASIA)[A-Z0-9]{9}EXAMPLE$").is_match(secret)
            || !adds_key_body && secret.starts_with("-----") && is_key_header(line)
    };
    let violation = |&(at, line): &(usize, &str)| {
        let (kind, _) =
            secrets(line).find(|(_, secret)| !original.contains(secret) && !is_mere_name(line, secret))?;
        Some(Violation::new(line_number(at), format!("adds what looks like a secret ({kind})")))
    };
    lines.iter().filter_map(violation).collect()
}

/// Each one's kind and text.
fn secrets(line: &str) -> impl Iterator<Item = (&'static str, &str)> {
    let issued = [
        ("a private key", regex!(r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----")),
        ("an AWS key", regex!(r"\b(AKIA|ASIA)[A-Z0-9]{16}\b")),
        ("a GitHub token", regex!(r"\b(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{30,})")),
        (
            "a model provider's key",
            regex!(r"\b(sk-(ant|proj|svcacct|or)-[A-Za-z0-9_-]{20,}|sk-[A-Za-z0-9]{32,})"),
        ),
        ("a Google key", regex!(r"\bAIza[A-Za-z0-9_-]{35}")),
        (
            "a service's token",
            regex!(
                r"\b(xox[abprs]-[A-Za-z0-9-]{10,}|[sr]k_live_[A-Za-z0-9]{16,}|glpat-[A-Za-z0-9_-]{20,}|(npm|hf)_[A-Za-z0-9]{34,}|pypi-AgE[A-Za-z0-9_-]{30,})"
            ),
        ),
        ("a signed web token", regex!(r"\beyJ[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_-]{10,}\.[A-Za-z0-9_-]{20,}")),
    ];
    let issued = issued
        .into_iter()
        .flat_map(move |(kind, pattern)| pattern.find_iter(line).map(move |found| (kind, found.as_str())));
    let assigned = regex!(
        r#"(?i)(?:(?:secret|passw(?:or)?d|token|credential|(?:api|access|private|auth)[_-]?key)[a-z_]*["']?\s*(?::=|=>|[:=])\s*["']?|://[^/\s:@]+:|bearer )([A-Za-z0-9+/_=-]{16,})(?:["'@\s,;]|$)"#
    );
    let values = assigned.captures_iter(line).filter_map(|found| found.get(1)).map(|value| value.as_str());
    issued.chain(values.filter(|value| looks_random(value)).map(|value| ("a password or key", value)))
}

/// Names and placeholders keep their digits together; generated values scatter them.
fn looks_random(value: &str) -> bool {
    let class = |c: char| (c.is_ascii_digit(), c.is_ascii_uppercase());
    let letters: Vec<_> = value.chars().filter(char::is_ascii_alphanumeric).collect();
    let switches = letters.windows(2).filter(|pair| class(pair[0]) != class(pair[1])).count();
    value.contains(|c: char| c.is_ascii_digit())
        && switches * 3 >= letters.len()
        && letters.iter().collect::<BTreeSet<_>>().len() >= 10
}
