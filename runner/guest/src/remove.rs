//! Deleting a folder that hostile code has filled.

use std::ffi::{CStr, CString};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use nix::NixPath;
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, renameat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmod, fchmodat};
use nix::unistd::{UnlinkatFlags, unlinkat};

/// Folders below this depth are moved to the top, so that no depth exhausts the stack or the descriptors.
const MAX_DEPTH: usize = 48;

/// Deletes `path` and all that is in it, whatever their modes, following no link. A missing path is no error.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match std::fs::symlink_metadata(path) {
        Ok(meta) if meta.is_dir() => Ok(gone(remove_folder(path))?),
        Ok(_) => std::fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

fn remove_folder(path: &Path) -> nix::Result<()> {
    let top = open(AT_FDCWD, path)?;
    let mut removal = Removal { top: top.as_fd(), hoisted: 0 };
    loop {
        let before = removal.hoisted;
        removal.empty(open(top.as_fd(), c".")?, 0)?;
        if removal.hoisted == before {
            return unlinkat(AT_FDCWD, path, UnlinkatFlags::RemoveDir);
        }
    }
}

struct Removal<'a> {
    top: BorrowedFd<'a>,
    hoisted: u64,
}

impl Removal<'_> {
    fn empty(&mut self, mut folder: Dir, depth: usize) -> nix::Result<()> {
        let _ = fchmod(&folder, Mode::S_IRWXU);
        let names: Vec<CString> = folder.iter().flatten().map(|entry| entry.file_name().to_owned()).collect();
        let mut names = names.iter().filter(|name| !matches!(name.to_bytes(), b"." | b".."));
        names.try_for_each(|name| gone(self.remove(folder.as_fd(), name, depth)))
    }

    fn remove(&mut self, parent: BorrowedFd, name: &CStr, depth: usize) -> nix::Result<()> {
        match unlinkat(parent, name, UnlinkatFlags::NoRemoveDir) {
            Err(Errno::EISDIR | Errno::EPERM) => {}
            done => return done,
        }
        let folder = open(parent, name)?;
        if depth < MAX_DEPTH {
            self.empty(folder, depth + 1)?;
            return unlinkat(parent, name, UnlinkatFlags::RemoveDir);
        }
        let _ = fchmod(&folder, Mode::S_IRWXU);
        loop {
            self.hoisted += 1;
            match renameat(parent, name, self.top, format!(".deep-{}", self.hoisted).as_str()) {
                Err(Errno::EEXIST | Errno::ENOTEMPTY | Errno::ENOTDIR) => {}
                done => return done,
            }
        }
    }
}

fn open<P: NixPath + ?Sized>(parent: BorrowedFd, name: &P) -> nix::Result<Dir> {
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    match Dir::openat(parent, name, flags, Mode::empty()) {
        Err(Errno::EACCES) => fchmodat(parent, name, Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink)?,
        done => return done,
    }
    Dir::openat(parent, name, flags, Mode::empty())
}

/// Another process may be deleting the same folder.
fn gone(result: nix::Result<()>) -> nix::Result<()> {
    if result == Err(Errno::ENOENT) { Ok(()) } else { result }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn deep_and_locked_folders_go_and_what_links_point_at_stays() {
        let outer = tempfile::tempdir().unwrap();
        let (tree, kept) = (outer.path().join("tree"), outer.path().join("kept"));
        fs::create_dir_all(tree.join("locked/inner")).unwrap();
        fs::create_dir_all(kept.join("canary")).unwrap();
        symlink(&kept, tree.join("link")).unwrap();
        fs::set_permissions(tree.join("locked"), fs::Permissions::from_mode(0o000)).unwrap();
        let mut folder = open(AT_FDCWD, &tree).unwrap();
        for _ in 0..3000 {
            nix::sys::stat::mkdirat(&folder, "deep", Mode::S_IRWXU).unwrap();
            folder = open(folder.as_fd(), "deep").unwrap();
        }

        remove_tree(&tree).unwrap();
        assert!(!tree.exists() && kept.join("canary").exists());
        remove_tree(&tree).unwrap();
    }
}
