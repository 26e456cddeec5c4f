//! From what changed in a sandbox to the tree of a fix.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use runner_policy::{Size, Stage};
use runner_record::event::Dropped;
use runner_record::{Failure, TreeId, Untrusted};
use runner_sandbox::{Change, ChangeKind, ChangeSet, ChangedPath, RepoPath, Sandbox};

use super::Workspace;
use super::residue::{first_new_part, leading_parts};
use super::setup::Prepared;
use crate::git::{Entry, Mode};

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

const BY_SETUP: &str = "set-up changed it";

#[derive(Debug, Clone, PartialEq)]
pub struct Collected {
    pub tree: TreeId,
    pub dropped: Vec<Dropped>,
    /// Edits that belong to another repository, which no patch to this one can hold.
    pub inside_submodule: Vec<Untrusted>,
    /// Those edits, for `git apply` in a work tree that has the submodules checked out.
    pub submodule_patch: Vec<u8>,
    /// Which of the policy's limits on a patch the change breaks.
    pub too_large: Option<String>,
}

/// The reason for each path that is left out.
#[derive(Default)]
pub(super) struct Drops(BTreeMap<Vec<u8>, &'static str>);

/// What a sandbox's changes are measured against.
pub(super) struct Basis {
    tree: TreeId,
    entries: Arc<Vec<Entry>>,
    prepared: Arc<Prepared>,
    /// Files as a fresh sandbox has them, where the tree does not say. Each is read once.
    originals: ChangeSet,
}

impl Workspace {
    /// What changed in a sandbox that [`Workspace::open`] gave at `from_tree`, less ignored files, set-up's
    /// changes, and new binary files other than `keep_binaries`.
    pub async fn collect(
        &self,
        sandbox: &mut Sandbox,
        from_tree: &TreeId,
        keep_binaries: &[impl AsRef<str>],
    ) -> Result<Collected, Failure> {
        let mut basis = self.basis(from_tree).await?;
        let mut drops = Drops::by_setup(&basis);
        let changed = self.sift(sandbox.changed_paths().await?, &basis, &mut drops).await?;
        let (paths, unread) = self.worth_reading(changed, &mut drops);
        let changes = sandbox.read_changes(&paths).await?;
        let mut collected = self.assemble(changes, &mut basis, keep_binaries, drops).await?;
        collected.too_large = match unread {
            None => self.excess(from_tree, &collected.tree, paths.len()).await?,
            unread => unread,
        };
        Ok(collected)
    }

    pub(super) async fn basis(&self, tree: &TreeId) -> Result<Basis, Failure> {
        let (entries, prepared) = (self.repo.entries(tree).await?, self.prepared_for(tree).await?);
        Ok(Basis { tree: tree.clone(), entries, prepared, originals: ChangeSet::default() })
    }

    /// All the paths. Of a change that is far too large it gives the likeliest few, and the limit that is broken.
    pub(super) fn worth_reading(
        &self,
        mut changed: Vec<ChangedPath>,
        drops: &mut Drops,
    ) -> (Vec<RepoPath>, Option<String>) {
        let limits = &self.launcher.settings().policy.patch;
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

    /// From the bytes that were read to a tree. The policy's limits are not applied.
    pub(super) async fn assemble(
        &self,
        mut changes: ChangeSet,
        basis: &mut Basis,
        keep_binaries: &[impl AsRef<str>],
        mut drops: Drops,
    ) -> Result<Collected, Failure> {
        let entries = Arc::clone(&basis.entries);
        let inside = changes.0.extract_if(.., |path, _| in_submodule(&entries, path.as_bytes())).collect();
        let (inside, submodule_patch) = self.submodule_edits(ChangeSet(inside), basis).await?;
        inside.iter().for_each(|path| drops.add(path.as_bytes(), "it is inside a submodule"));
        let inside_submodule = inside.iter().map(|path| Untrusted::from_bytes(path.as_bytes())).collect();
        changes.0.retain(|path, change| {
            let path = path.as_bytes();
            let wanted =
                keep_binaries.iter().any(|kept| kept.as_ref().trim_start_matches("./").as_bytes() == path);
            let is_stray = is_binary(change) && Entry::find(&entries, path).is_none() && !wanted;
            if is_stray {
                drops.add(path, "it is a new binary file, and is not named as a test file");
            }
            !is_stray
        });
        self.rules.store(&basis.tree, &mut changes).await?;
        self.subtract_setup(&mut changes, basis, &mut drops).await?;
        let tree = self.repo.tree_with(&basis.tree, &changes).await?;
        Ok(Collected { tree, dropped: drops.list(), inside_submodule, submodule_patch, too_large: None })
    }

    /// The paths that were not just rewritten as they were, and their patch.
    async fn submodule_edits(
        &self,
        mut changes: ChangeSet,
        basis: &mut Basis,
    ) -> Result<(Vec<RepoPath>, Vec<u8>), Failure> {
        let paths: Vec<_> = changes.0.keys().cloned().collect();
        let originals = self.originals(&paths, basis, "a submodule's own files").await?;
        changes.0.retain(|path, change| originals.0.get(path) != Some(change));
        if changes.0.is_empty() {
            return Ok(Default::default());
        }
        let before = self.repo.tree_with(&basis.tree, &originals).await?;
        let patch = self.repo.patch(&before, &self.repo.tree_with(&before, &changes).await?).await?;
        Ok((changes.0.into_keys().collect(), patch))
    }

    /// No tree of ours holds a submodule's files or set-up's changes, so a fresh sandbox gives them.
    async fn originals(
        &self,
        paths: &[RepoPath],
        basis: &mut Basis,
        purpose: &str,
    ) -> Result<ChangeSet, Failure> {
        let unread: Vec<_> =
            paths.iter().filter(|path| !basis.originals.0.contains_key(*path)).cloned().collect();
        if !unread.is_empty() {
            let mut fresh = self.open_bare(&basis.tree, Stage::Check, purpose).await?;
            basis.originals.0.extend(fresh.read_changes(&unread).await?.0);
            fresh.close().await;
        }
        let known =
            paths.iter().filter_map(|path| Some((path.clone(), basis.originals.0.get(path)?.clone())));
        Ok(ChangeSet(known.collect()))
    }

    /// Leaves out the untracked paths that need not be read to know that they are no part of a fix.
    pub(super) async fn sift(
        &self,
        mut changed: Vec<ChangedPath>,
        basis: &Basis,
        drops: &mut Drops,
    ) -> Result<Vec<ChangedPath>, Failure> {
        let (entries, residue) = (&basis.entries[..], &basis.prepared.residue);
        let untracked = |change: &ChangedPath| Entry::find(entries, change.path.as_bytes()).is_none();
        changed.retain(|change| {
            let path = change.path.as_bytes();
            let only_removed = change.kind == ChangeKind::Deleted && !in_submodule(entries, path);
            !(untracked(change) && (only_removed || residue.holds_created(path)))
        });
        let new: Vec<_> =
            changed.iter().filter(|change| untracked(change)).map(|change| &change.path).collect();
        let ignored = self.rules.ignored(&new).await?;
        let marked = new.iter().filter_map(|path| cache_marked_by(path));
        let caches: BTreeSet<_> =
            marked.filter(|folder| !Entry::any_under(entries, folder)).map(<[u8]>::to_vec).collect();
        let largest = STRAY_BYTES.max(self.launcher.settings().policy.patch.max_bytes.bytes());
        changed.retain(|change| {
            let path = change.path.as_bytes();
            let mut new_parts = leading_parts(path).filter(|part| !Entry::any_under(entries, part));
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

    /// For each file that set-up rewrote, keeps only what was done to it since.
    async fn subtract_setup(
        &self,
        changes: &mut ChangeSet,
        basis: &mut Basis,
        drops: &mut Drops,
    ) -> Result<(), Failure> {
        let rewritten = &basis.prepared.residue.rewritten;
        let shared: Vec<_> =
            changes.0.keys().filter(|path| rewritten.contains(path.as_bytes())).cloned().collect();
        let mut as_set_up = self.originals(&shared, basis, "set-up's changes").await?;
        let tree = &basis.tree;
        self.rules.store(tree, &mut as_set_up).await?;
        for (path, as_set_up) in as_set_up.0 {
            let Some(now) = changes.0.remove(&path).filter(|now| *now != as_set_up) else { continue };
            let stored = self.repo.read(tree, path.as_bytes()).await?.unwrap_or_default();
            let edit = match (as_set_up, now) {
                (Change::File { bytes: before, .. }, now) if before == stored => {
                    drops.0.remove(path.as_bytes());
                    changes.0.insert(path, now);
                    continue;
                }
                (Change::File { bytes: before, .. }, Change::File { bytes, executable }) => self
                    .repo
                    .merge_text(&before, &stored, &bytes)
                    .await?
                    .map(|bytes| Change::File { bytes, executable }),
                (_, now) => Some(now),
            };
            match edit {
                Some(edit) => {
                    drops.add(
                        path.as_bytes(),
                        "set-up's change to it was left out, and the later edit was kept",
                    );
                    changes.0.insert(path, edit);
                }
                None => {
                    drops.add(path.as_bytes(), "set-up changed it, and the same lines were changed again")
                }
            }
        }
        Ok(())
    }

    /// `files` is an upper bound, since a file may have been rewritten with the same bytes.
    async fn excess(&self, from: &TreeId, to: &TreeId, files: usize) -> Result<Option<String>, Failure> {
        let limits = &self.launcher.settings().policy.patch;
        if files > limits.max_files {
            let files = self.repo.differences(from, to).await?.len();
            if files > limits.max_files {
                return Ok(Some(over_limit(format!("{files} files"), "max_files", limits.max_files)));
            }
        }
        let bytes = runner_record::changed_bytes(&self.repo.patch(from, to).await?);
        Ok((bytes > limits.max_bytes.bytes())
            .then(|| over_limit(format!("{bytes} bytes"), "max_bytes", limits.max_bytes)))
    }
}

impl Drops {
    pub(super) fn by_setup(basis: &Basis) -> Self {
        let (mut drops, residue) = (Self::default(), &basis.prepared.residue);
        let created = residue.created.iter().filter(|path| Entry::find(&basis.entries, path).is_none());
        created.for_each(|path| drops.add(path, "set-up made it"));
        residue.rewritten.iter().for_each(|path| drops.add(path, BY_SETUP));
        drops
    }

    fn add(&mut self, path: &[u8], reason: &'static str) {
        self.0.insert(path.to_vec(), reason);
    }

    fn list(self) -> Vec<Dropped> {
        let more = self.0.len().saturating_sub(LISTED_DROPS);
        let listed = self.0.into_iter().take(LISTED_DROPS);
        let listed = listed
            .map(|(path, reason)| Dropped { path: Untrusted::from_bytes(&path), reason: reason.to_owned() });
        let rest = (more > 0)
            .then(|| Dropped { path: Untrusted::new("…"), reason: format!("{more} more were left out") });
        listed.chain(rest).collect()
    }
}

fn over_limit(found: String, key: &str, limit: impl std::fmt::Display) -> String {
    format!("the change has {found}, and the policy key patch.{key} allows {limit}")
}

/// The folder that this file marks as a tool's output.
pub(super) fn cache_marked_by(path: &RepoPath) -> Option<&[u8]> {
    CACHE_MARKS.iter().find_map(|mark| path.as_bytes().strip_suffix(*mark))
}

fn in_submodule(entries: &[Entry], path: &[u8]) -> bool {
    leading_parts(path)
        .any(|part| Entry::find(entries, part).is_some_and(|entry| entry.mode == Mode::Submodule))
}

fn is_litter(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or(path);
    LITTER.iter().any(|pattern| match pattern.strip_prefix('*') {
        Some(ending) => name.ends_with(ending.as_bytes()),
        None => name == pattern.as_bytes(),
    })
}

fn is_binary(change: &Change) -> bool {
    matches!(change, Change::File { bytes, .. } if runner_analysis::text::is_binary(bytes))
}
