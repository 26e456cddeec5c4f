//! Regular expressions that are compiled once, on first use.

/// `regex!` where words and digits mean ASCII ones, whose classes compile far faster than Unicode's.
macro_rules! ascii_regex {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(&$crate::pattern::with_ascii_classes(&$pattern)).expect("a valid pattern")
        });
        &*COMPILED
    }};
}

pub(crate) use ascii_regex;

pub(crate) fn with_ascii_classes(pattern: &str) -> String {
    let classes = [
        (r"\b", r"(?-u:\b)"),
        (r"\B", r"(?-u:\B)"),
        (r"\w", "[[:word:]]"),
        (r"\W", "[[:^word:]]"),
        (r"\d", "[0-9]"),
    ];
    classes.iter().fold(pattern.to_owned(), |pattern, (short, ascii)| pattern.replace(short, ascii))
}
