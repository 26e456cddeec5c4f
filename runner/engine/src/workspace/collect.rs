//! From what changed in a sandbox to the tree of a fix.

use std::collections::{BTreeMap, BTreeSet};

use runner_policy::{Size, Stage};
use runner_record::event::Dropped;
use runner_record::{Failure, Untrusted};
use runner_sandbox::{Change, ChangeKind, ChangeSet, ChangedPath, RepoPath, Sandbox};

use super::Workspace;
use super::residue::{Residue, first_new_part, leading_parts};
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
    pub tree: String,
    pub dropped: Vec<Dropped>,
    /// Edits that belong to another repository, which no patch to this one can hold.
    pub inside_submodule: Vec<Untrusted>,
    /// Which of the policy's limits on a patch the change breaks.
    pub too_large: Option<String>,
}

/// The reason for each path that is left out.
#[derive(Default)]
struct Drops(BTreeMap<Vec<u8>, &'static str>);

impl Workspace {
    /// What changed in a sandbox that [`Workspace::open`] gave at `from_tree`, less ignored files, set-up's
    /// changes, and new binary files other than `keep_binaries`.
    pub async fn collect(
        &self,
        sandbox: &mut Sandbox,
        from_tree: &str,
        keep_binaries: &[impl AsRef<str>],
    ) -> Result<Collected, Failure> {
        let (entries, prepared) = (self.repo.entries(from_tree).await?, self.prepared_for(from_tree).await?);
        let residue = &prepared.residue;
        let limits = &self.launcher.settings().policy.patch;
        let mut drops = Drops::default();
        residue
            .created
            .iter()
            .filter(|path| Entry::find(&entries, path).is_none())
            .for_each(|path| drops.add(path, "set-up made it"));
        residue.rewritten.iter().for_each(|path| drops.add(path, BY_SETUP));

        let changed = self.sift(sandbox.changed_paths().await?, &entries, residue, &mut drops).await?;
        let bytes = changed.iter().fold(0, |sum: u64, change| sum.saturating_add(change.size));
        if bytes > READ_BYTES.max(limits.max_bytes.bytes()) {
            let too_large =
                Some(over_limit(format!("{}", Size::from_bytes(bytes)), "max_bytes", limits.max_bytes));
            return Ok(Collected {
                tree: from_tree.to_owned(),
                dropped: drops.list(),
                inside_submodule: Vec::new(),
                too_large,
            });
        }
        let mut changes =
            sandbox.read_changes(&changed.into_iter().map(|change| change.path).collect::<Vec<_>>()).await?;

        let inside = changes.0.extract_if(.., |path, _| in_submodule(&entries, path.as_bytes())).collect();
        let mut inside_submodule = Vec::new();
        for path in self.really_changed(ChangeSet(inside), from_tree).await? {
            drops.add(path.as_bytes(), "it is inside a submodule");
            inside_submodule.push(Untrusted::from_bytes(path.as_bytes()));
        }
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
        self.rules.store(from_tree, &mut changes).await?;
        self.subtract_setup(&mut changes, from_tree, residue, &mut drops).await?;
        let tree = self.repo.tree_with(from_tree, &changes).await?;
        let too_large = self.excess(from_tree, &tree, changes.0.len()).await?;
        Ok(Collected { tree, dropped: drops.list(), inside_submodule, too_large })
    }

    /// Less the files that were rewritten as they were. No tree of ours holds a submodule's files, so a
    /// fresh sandbox gives the originals.
    async fn really_changed(&self, changes: ChangeSet, from_tree: &str) -> Result<Vec<RepoPath>, Failure> {
        let mut paths: Vec<_> = changes.0.keys().cloned().collect();
        if !paths.is_empty() {
            let mut fresh = self.open_bare(from_tree, Stage::Check, "a submodule's own files").await?;
            let originals = fresh.read_changes(&paths).await?;
            fresh.close().await;
            paths.retain(|path| originals.0.get(path) != changes.0.get(path));
        }
        Ok(paths)
    }

    /// Leaves out the untracked paths that need not be read to know that they are no part of a fix.
    async fn sift(
        &self,
        mut changed: Vec<ChangedPath>,
        entries: &[Entry],
        residue: &Residue,
        drops: &mut Drops,
    ) -> Result<Vec<ChangedPath>, Failure> {
        let untracked = |change: &ChangedPath| Entry::find(entries, change.path.as_bytes()).is_none();
        changed.retain(|change| {
            let path = change.path.as_bytes();
            let only_removed = change.kind == ChangeKind::Deleted && !in_submodule(entries, path);
            !(untracked(change) && (only_removed || residue.holds_created(path)))
        });
        let new: Vec<_> =
            changed.iter().filter(|change| untracked(change)).map(|change| &change.path).collect();
        let ignored = self.rules.ignored(&new).await?;
        let marked = new
            .iter()
            .flat_map(|path| CACHE_MARKS.iter().filter_map(|mark| path.as_bytes().strip_suffix(*mark)));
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
        tree: &str,
        residue: &Residue,
        drops: &mut Drops,
    ) -> Result<(), Failure> {
        let shared: Vec<RepoPath> =
            changes.0.keys().filter(|path| residue.rewritten.contains(path.as_bytes())).cloned().collect();
        if shared.is_empty() {
            return Ok(());
        }
        let mut pristine = self.open_bare(tree, Stage::Check, "set-up's changes").await?;
        let mut as_set_up = pristine.read_changes(&shared).await?;
        pristine.close().await;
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
    async fn excess(&self, from: &str, to: &str, files: usize) -> Result<Option<String>, Failure> {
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
