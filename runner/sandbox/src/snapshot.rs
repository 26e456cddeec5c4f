//! A sandbox's work and home folders, kept on the host for later sandboxes to start from.
//!
//! The host never looks inside: a native snapshot is two folders that only guests mount, and a Docker one is
//! an archive that only guests unpack.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runner_guest::remove_tree;
use runner_record::Failure;
use serde::{Deserialize, Serialize};

use crate::{Backend, Scratch};

pub(crate) const ARCHIVE: &str = "files";
const LABEL: &str = "snapshot.json";
const FORMAT: u32 = 1;

#[derive(Debug, Clone)]
pub struct Snapshot {
    dir: PathBuf,
    label: Label,
    _in_use: Arc<File>,
}

/// A snapshot's metadata file, whose lock shows that the snapshot is in use.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Label {
    format: u32,
    backend: String,
    /// By the guest's clock, in seconds since the epoch.
    taken: i64,
}

impl Snapshot {
    /// `None` unless `dir` holds a whole snapshot. It cannot be removed while a clone of this lives.
    pub fn open(dir: &Path) -> Option<Self> {
        let file = File::open(dir.join(LABEL)).ok()?;
        file.lock_shared().ok()?;
        // By its name again, since a removal may have been holding the lock.
        let label: Label = serde_json::from_slice(&fs::read(dir.join(LABEL)).ok()?).ok()?;
        let dir = std::path::absolute(dir).ok()?;
        (label.format == FORMAT).then(|| Self { dir, label, _in_use: Arc::new(file) })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Deletes the snapshot in `dir` unless some run is using it, and says whether it did.
    pub fn remove(dir: &Path) -> Result<bool, Failure> {
        let label = File::open(dir.join(LABEL)).ok();
        if label.as_ref().is_some_and(|label| label.try_lock().is_err()) {
            return Ok(false);
        }
        // Moved aside first, so that nobody finds half a snapshot or builds a new one into the ruins.
        let bin = Self::staging(dir)?;
        match fs::rename(dir, bin.path().join("removed")) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error),
            _ => remove_tree(bin.path()),
        }
        .map_err(|error| Failure::io(format_args!("delete {}", dir.display()), error))?;
        Ok(true)
    }

    pub(crate) fn is_for(&self, backend: Backend) -> bool {
        self.label.backend == backend.name()
    }

    pub(crate) fn second_after(&self) -> i64 {
        self.label.taken.saturating_add(1)
    }

    /// A folder beside `dir`, to be filled and then committed.
    pub(crate) fn staging(dir: &Path) -> Result<Scratch, Failure> {
        let parent = dir.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Scratch::sweep(parent, |_| {});
        Scratch::new(parent)
    }

    /// Makes the snapshot appear whole. Where another run was first, its snapshot is the result.
    pub(crate) fn commit(staged: Scratch, dir: &Path, backend: Backend, taken: i64) -> Result<Self, Failure> {
        let failed = |error| Failure::io(format_args!("keep a snapshot in {}", dir.display()), error);
        let label = Label { format: FORMAT, backend: backend.name().to_owned(), taken };
        fs::write(staged.path().join(LABEL), serde_json::json!(label).to_string()).map_err(failed)?;
        let ours = Self::open(staged.path()).ok_or_else(|| failed(std::io::ErrorKind::NotFound.into()))?;
        match fs::rename(staged.path(), dir) {
            Ok(()) => Ok(Self { dir: std::path::absolute(dir).map_err(failed)?, ..ours }),
            Err(error) => Self::open(dir).ok_or_else(|| failed(error)),
        }
    }
}
