//! What a language's tests look like, so that a guardrail can tell when an existing one is changed.

use regex::{Regex, regex};

/// How a language marks its blocks, and whether its product code may hold tests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blocks {
    Python,
    Rust,
    /// Any other language with brackets around its blocks.
    Brackets,
    Data,
}

/// The patterns are functions, so that each is compiled when a file needs it.
pub struct TestSyntax {
    /// The extensions of the files that it describes. The empty string stands for a name with none.
    pub extensions: &'static [&'static str],
    pub blocks: Blocks,
    /// A later definition with the same name replaces an earlier one.
    pub redefines: bool,
    /// Matches the first line of a test or a helper, whose name is in the first group that matches.
    pub block: fn() -> &'static Regex,
    /// Matches the first line of a class or a module of tests, likewise.
    pub group: fn() -> &'static Regex,
    /// Matches a decorator or an attribute.
    pub decorator: fn() -> &'static Regex,
    /// Matches the first line of an import, or a comment.
    pub harmless: fn() -> &'static Regex,
    /// Matches a line, outside any block, that stops tests from running or from failing.
    pub switch: fn() -> &'static Regex,
}

impl TestSyntax {
    /// For a file in no known language, which is compared line by line.
    pub const DATA: Self = Self {
        extensions: &[],
        blocks: Blocks::Data,
        redefines: false,
        block: nothing,
        group: nothing,
        decorator: nothing,
        harmless: nothing,
        switch: nothing,
    };

    pub fn has_inline_tests(&self) -> bool {
        matches!(self.blocks, Blocks::Python | Blocks::Rust)
    }

    /// Whether a switch in a new file can silence the tests of other files.
    pub fn reaches_other_files(&self, line: &str) -> bool {
        regex!(r"\.only\b|\bf(it|describe)\(|bats:focus|\bos\._exit\(0|func TestMain").is_match(line)
    }
}

fn nothing() -> &'static Regex {
    regex!(r"[^\s\S]")
}
