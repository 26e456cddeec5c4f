//! Which changed paths can be left out of a fix without reading them, and the record of why.

use std::collections::{BTreeMap, BTreeSet};

use runner_policy::Size;
use runner_record::event::Dropped;
use runner_record::{Failure, Untrusted};
use runner_sandbox::{ChangeKind, ChangedPath, RepoPath};

use crate::git::{Mode, TreeEntry};
use crate::workspace::context::WorkspaceContext;
use crate::workspace::setup::{SetupChanges, first_new_part, leading_parts};

/// A new file past this size, and past the policy's limit for a whole patch, is dropped unread.
const STRAY_BYTES: u64 = 16 << 20;
/// The most that is read out of a sandbox to find what really changed, unless the policy allows more.
const READ_BYTES: u64 = 128 << 20;
const LISTED_DROPS: usize = 100;

/// What tools leave behind in a repository that forgot to ignore it: names, and endings after a `*`.
const LITTER: &[&str] = &[
    "*.egg-info",
    "*.pyc",
    ".coverage",
    ".eslintcache",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".nox",
    ".nyc_output",
    ".pytest_cache",
    ".ruff_cache",
    ".tap",
    ".tox",
    ".venv",
    "__pycache__",
    "node_modules",
];
/// Cargo, pytest and others mark their output folders with these.
const CACHE_MARKS: &[&[u8]] = &[b"/CACHEDIR.TAG", b"/.rustc_info.json", b"/CMakeCache.txt", b"/pyvenv.cfg"];

/// The reason for each path that is left out.
#[derive(Default)]
pub(super) struct DroppedPaths(BTreeMap<Vec<u8>, &'static str>);

impl DroppedPaths {
    /// Starts with what set-up itself changed in a tree with these `entries`.
    pub fn by_setup(setup_changes: &SetupChanges, entries: &[TreeEntry]) -> Self {
        let mut drops = Self::default();
        let created = setup_changes.created.iter().filter(|path| TreeEntry::find(entries, path).is_none());
        created.for_each(|path| drops.add(path, "set-up made it"));
        setup_changes.rewritten.iter().for_each(|path| drops.add(path, "set-up changed it"));
        drops
    }

    pub fn add(&mut self, path: &[u8], reason: &'static str) {
        self.0.insert(path.to_vec(), reason);
    }

    pub fn remove(&mut self, path: &[u8]) {
        self.0.remove(path);
    }

    pub fn list(self) -> Vec<Dropped> {
        let more = self.0.len().saturating_sub(LISTED_DROPS);
        let listed = self.0.into_iter().take(LISTED_DROPS);
        let listed = listed
            .map(|(path, reason)| Dropped { path: Untrusted::from_bytes(&path), reason: reason.to_owned() });
        let rest = (more > 0)
            .then(|| Dropped { path: Untrusted::new("…"), reason: format!("{more} more were left out") });
        listed.chain(rest).collect()
    }
}

/// Leaves out the untracked paths that need not be read to know that they are no part of a fix.
pub(super) async fn without_litter(
    context: &WorkspaceContext,
    mut changed: Vec<ChangedPath>,
    entries: &[TreeEntry],
    setup_changes: &SetupChanges,
    drops: &mut DroppedPaths,
) -> Result<Vec<ChangedPath>, Failure> {
    let untracked = |change: &ChangedPath| TreeEntry::find(entries, change.path.as_bytes()).is_none();
    changed.retain(|change| {
        let path = change.path.as_bytes();
        let only_removed = change.kind == ChangeKind::Deleted && !in_submodule(entries, path);
        !(untracked(change) && (only_removed || setup_changes.holds_created(path)))
    });
    let new: Vec<_> = changed.iter().filter(|change| untracked(change)).map(|change| &change.path).collect();
    let ignored = context.rules.ignored(&new).await?;
    let marked = new.iter().filter_map(|path| cache_marked_by(path));
    let caches: BTreeSet<_> =
        marked.filter(|folder| !TreeEntry::any_under(entries, folder)).map(<[u8]>::to_vec).collect();
    let largest = STRAY_BYTES.max(context.launcher.settings().policy.patch.max_bytes.bytes());
    changed.retain(|change| {
        let path = change.path.as_bytes();
        let mut new_parts = leading_parts(path).filter(|part| !TreeEntry::any_under(entries, part));
        if !untracked(change) {
            return true;
        } else if let Some(litter) = new_parts.find(|part| is_litter(part) || caches.contains(*part)) {
            drops.add(litter, "a tool left it behind");
        } else if ignored.contains(path) {
            drops.add(first_new_part(entries, path), "the repository ignores it");
        } else if change.kind == ChangeKind::Added && in_submodule(entries, path) {
            // The submodule's own ignore rules are not ours to read, and a build writes there too.
            drops.add(path, "it is a new file inside a submodule");
        } else if change.size > largest {
            drops.add(path, "it is a new file too large for a patch");
        } else {
            return true;
        }
        false
    });
    Ok(changed)
}

/// Gives all the paths. Of a change that is far too large it gives the likeliest few, and the limit that is broken.
pub(super) fn worth_reading(
    context: &WorkspaceContext,
    mut changed: Vec<ChangedPath>,
    drops: &mut DroppedPaths,
) -> (Vec<RepoPath>, Option<String>) {
    let limits = &context.launcher.settings().policy.patch;
    let bytes = changed.iter().fold(0, |sum: u64, change| sum.saturating_add(change.size));
    let too_large = (bytes > READ_BYTES.max(limits.max_bytes.bytes()))
        .then(|| over_limit(Size::from_bytes(bytes).to_string(), "max_bytes", limits.max_bytes));
    if too_large.is_some() {
        changed.sort_by_key(|change| (change.kind == ChangeKind::Added, change.size));
        let mut room = STRAY_BYTES;
        changed.retain(|change| {
            let left = room.checked_sub(change.size).inspect(|left| room = *left);
            if left.is_none() {
                drops.add(change.path.as_bytes(), "the change is too large to read whole");
            }
            left.is_some()
        });
    }
    (changed.into_iter().map(|change| change.path).collect(), too_large)
}

pub(super) fn over_limit(found: String, key: &str, limit: impl std::fmt::Display) -> String {
    format!("the change has {found}, and the policy key patch.{key} allows {limit}")
}

/// The folder that this file marks as a tool's output.
pub(super) fn cache_marked_by(path: &RepoPath) -> Option<&[u8]> {
    CACHE_MARKS.iter().find_map(|mark| path.as_bytes().strip_suffix(*mark))
}

pub(super) fn in_submodule(entries: &[TreeEntry], path: &[u8]) -> bool {
    leading_parts(path)
        .any(|part| TreeEntry::find(entries, part).is_some_and(|entry| entry.mode == Mode::Submodule))
}

fn is_litter(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or(path);
    LITTER.iter().any(|pattern| match pattern.strip_prefix('*') {
        Some(ending) => name.ends_with(ending.as_bytes()),
        None => name == pattern.as_bytes(),
    })
}
