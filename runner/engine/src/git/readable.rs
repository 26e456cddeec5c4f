//! A difference for a reviewer, who can read only UTF-8.

use std::fmt::Write;

use runner_analysis::text::{is_binary, without_utf16};
use runner_record::{Failure, TreeId, Untrusted};
use runner_sandbox::{Change, ChangeSet};

use super::Repo;

impl Repo {
    /// Like [`Repo::patch`], with UTF-16 files as text, and `\xNN` for each byte of an unknown encoding.
    pub async fn readable_patch(&self, from: &TreeId, to: &TreeId) -> Result<Untrusted, Failure> {
        const BINARY: &[u8] = b"\nGIT binary patch\n";
        let (mut patch, mut text) = (self.patch(from, to).await?, String::new());
        if patch.windows(BINARY.len()).any(|window| window == BINARY) {
            let old = self.in_utf8(from, to, "before", &mut text).await?;
            patch = self.patch(&old, &self.in_utf8(to, from, "after", &mut text).await?).await?;
        }
        if str::from_utf8(&patch).is_err() {
            text += "Bytes that are not UTF-8 are shown as \\xNN.\n";
        }
        for chunk in patch.utf8_chunks() {
            let _ = write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
        }
        Ok(Untrusted::new(text))
    }

    /// `tree`, with UTF-8 for each UTF-16 file that differs in `other`. `notes` gains a line for each.
    async fn in_utf8(
        &self,
        tree: &TreeId,
        other: &TreeId,
        when: &str,
        notes: &mut String,
    ) -> Result<TreeId, Failure> {
        let mut converted = ChangeSet::default();
        for (path, change) in self.changes(other, tree).await?.0 {
            if let Change::File { bytes, executable } = change
                && runner_policy::encoding::decode(&bytes).encoding.is_utf16()
                && !is_binary(&bytes)
            {
                let _ =
                    writeln!(notes, "{:?} is UTF-16 {when} the change, and is shown as text.", path.lossy());
                converted.0.insert(path, Change::File { bytes: without_utf16(&bytes).into(), executable });
            }
        }
        self.tree_with(tree, &converted).await
    }
}
