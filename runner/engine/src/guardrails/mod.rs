//! The standing orders, enforced on what a model changed. Nothing here does I/O.

use runner_policy::Policy;
use runner_record::event::Finding;

/// One file's contents over time. `None` is a file that is absent, and a link's contents are its target.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FileEdit {
    pub path: String,
    /// Before this run: the base, or for `gate` the author's branch.
    pub original: Option<Vec<u8>>,
    /// Before this round.
    pub old: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    /// The first implementation of a fix.
    First,
    FixRound,
    /// The project's own formatter.
    Formatter,
}

pub struct Inspection<'a> {
    /// Every file that this run has changed, in this round or an earlier one.
    pub edits: &'a [FileEdit],
    pub author: Author,
    /// The files that the model lists as its tests.
    pub test_files: &'a [String],
    pub policy: &'a Policy,
}

/// Blockers are judgment problems. A warning is for the reviewer and the pull request.
pub fn check(_inspection: &Inspection) -> Vec<Finding> {
    Vec::new()
}
