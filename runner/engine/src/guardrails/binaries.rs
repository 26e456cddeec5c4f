//! Binaries that the model lists as tests. Any other new binary is dropped before it gets here.

use super::change::is_binary;
use super::{Breach, FileEdit, Inspection};

pub fn check(edit: &FileEdit, inspection: &Inspection) -> Vec<Breach> {
    let listed = inspection.test_files.iter().any(|path| path.trim_start_matches("./") == edit.path);
    let what = if !is_binary(&edit.new) || edit.new == edit.original {
        return Vec::new();
    } else if listed {
        "adds a binary test file, which no review can read"
    } else if edit.original.is_some() && !is_binary(&edit.original) {
        "turns a text file into a binary, which no review can read"
    } else {
        return Vec::new();
    };
    vec![Breach::new(None, what)]
}
