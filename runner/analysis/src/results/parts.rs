//! Which parts of a joined command failed, and which of cargo's targets. Without this, an old failure in one
//! would hide a new one in another whose output cannot be parsed.

use regex::regex;

/// The line that a joined command prints after a part that fails.
pub fn failure_mark(number: usize, parts: usize) -> String {
    format!("[part {number} of {parts} failed]")
}

/// A part may be joined in its turn, so a name can repeat.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct FailedParts(Vec<String>);

impl FailedParts {
    pub fn read(text: &str) -> Self {
        let marks = regex!(
            r"(?m)\[(part [0-9]{1,4} of [0-9]{1,4}) failed\]$|^    (`(?:-p \S+ )?--(?:lib|doc|(?:test|bin|example|bench) \S+)`)$"
        );
        Self(marks.captures_iter(text).take(10_000).map(|mark| mark.extract::<1>().1[0].to_owned()).collect())
    }

    /// The first that fails here and not in `base`.
    pub fn first_new_since(&self, base: &Self) -> Option<&str> {
        let mut old = base.0.clone();
        let is_new =
            |part: &&String| old.iter().position(|one| one == *part).map(|at| old.swap_remove(at)).is_none();
        self.0.iter().find(is_new).map(String::as_str)
    }
}
