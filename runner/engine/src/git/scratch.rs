//! Temporary folders that do not outlive a killed run for long.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use runner_sandbox::remove_tree;

const PREFIX: &str = "git-";
/// Locked for as long as the folder's run lives.
const LOCK: &str = "alive";

/// Removed when it is dropped, even if it holds a snapshot with read-only folders.
pub(crate) struct Scratch {
    path: PathBuf,
    _lock: Option<File>,
}

impl Scratch {
    /// A private folder in `root`. Those that dead runs left there are removed first.
    pub(super) fn new(root: &Path) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        let root = root.canonicalize()?;
        for entry in fs::read_dir(&root)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX)
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
                && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok())
            {
                let _ = remove_tree(&entry.path());
            }
        }
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(root)?;
        // Locked before it has its name, so that no other run takes it for abandoned.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        let lock = lock.persist(folder.path().join(LOCK))?;
        Ok(Self { path: folder.keep(), _lock: Some(lock) })
    }

    pub(super) fn inside(parent: &Path) -> io::Result<Self> {
        Ok(Self { path: tempfile::tempdir_in(parent)?.keep(), _lock: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_tree(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_runs_folder_is_swept_and_a_live_ones_is_not() {
        let root = tempfile::tempdir().unwrap();
        let live = Scratch::new(root.path()).unwrap();
        crate::git::testing::write(root.path(), "git-dead/alive", "");
        drop(Scratch::new(root.path()).unwrap());
        let left: Vec<_> =
            fs::read_dir(root.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(left, [live.path().file_name().unwrap()]);
    }
}
