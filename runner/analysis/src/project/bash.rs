//! Writing bash commands out of the repository's own words.

use regex::regex;

/// One word, whatever it holds.
pub fn quote(word: &str) -> String {
    if regex!(r"^[A-Za-z0-9_@%+=:,./-]+$").is_match(word) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\0', "").replace('\'', r"'\''"))
    }
}

/// One word that no program takes for an option.
pub fn path(path: &str) -> String {
    if path.starts_with('-') { quote(&format!("./{path}")) } else { quote(path) }
}

pub fn words(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Safe to put after `&&`.
pub fn grouped(command: &str) -> String {
    if command.contains(['\n', '#']) {
        format!("(\n{command}\n)")
    } else if command.contains(';') || command.contains("||") {
        // Two opening parentheses in a row would start an arithmetic command.
        format!("({}{command})", if command.starts_with('(') { " " } else { "" })
    } else {
        command.to_owned()
    }
}

/// Prints a command's output, and succeeds when some line matches an extended regular expression.
pub fn shows(command: &str, pattern: &str) -> String {
    format!("{command} 2>&1 | awk '{{ print }} /{pattern}/ {{ seen = 1 }} END {{ exit !seen }}'")
}
