//! Private folders that outlive neither their owner nor the next sweep.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use runner_guest::remove_tree;
use runner_record::Failure;

const PREFIX: &str = "runner-sandbox-";

/// A folder that is locked while its process lives, so a sweep can tell it from a leftover.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
    delete_on_drop: bool,
}

impl Scratch {
    pub fn new(root: &Path) -> Result<Self, Failure> {
        Self::create(root)
            .map_err(|error| Failure::io(format_args!("make a folder in {}", root.display()), error))
    }

    fn create(root: &Path) -> std::io::Result<Self> {
        loop {
            let path = std::path::absolute(root)?.join(format!("{PREFIX}{:016x}", fastrand::u64(..)));
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            // Another run's sweep may come between making the folder and locking it.
            match File::open(&path).and_then(|lock| lock.lock().map(|()| lock)) {
                Ok(lock) if path.exists() => return Ok(Self { path, _lock: lock, delete_on_drop: true }),
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Leaves the deleting to someone else, or failing that to a sweep.
    #[cfg(target_os = "linux")]
    pub(crate) fn disown(&mut self) {
        self.delete_on_drop = false;
    }

    /// Deletes the folders in `root` whose process has gone, after calling `before` with each.
    pub fn sweep(root: &Path, before: impl Fn(&Path)) {
        for entry in fs::read_dir(root).into_iter().flatten().flatten() {
            let is_ours = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
            if is_ours
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
                && let Ok(lock) = File::open(entry.path())
                && lock.try_lock().is_ok()
            {
                before(&entry.path());
                let _ = remove_tree(&entry.path());
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.delete_on_drop {
            let _ = remove_tree(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_takes_leftovers_and_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        let live = Scratch::new(root.path()).unwrap();
        let [leftover, unrelated] = [&format!("{PREFIX}dead"), "notes"].map(|name| root.path().join(name));
        fs::create_dir_all(leftover.join("work")).unwrap();
        fs::create_dir(&unrelated).unwrap();

        Scratch::sweep(root.path(), |_| {});
        assert_eq!([live.path(), &leftover, &unrelated].map(Path::exists), [true, false, true]);
    }
}
