//! A tree, as detection sees it.

use std::collections::BTreeMap;

/// Detection ignores the contents of a larger file.
pub const MAX_FILE_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Default)]
pub struct Files {
    /// Every file, from the repository's root.
    pub paths: Vec<String>,
    /// The text of those that [`wanted`](super::wanted) names.
    pub contents: BTreeMap<String, String>,
}
