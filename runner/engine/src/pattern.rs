//! Regular expressions that are compiled once, on first use.

/// A `&'static Regex`. The pattern is a literal, so a mistake in it shows in any test that reaches it.
macro_rules! regex {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
        &*COMPILED
    }};
}

pub(crate) use regex;
