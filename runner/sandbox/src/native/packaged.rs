//! The files of /etc that are still exactly as their packages shipped them.
//!
//! Anybody can download those, so they hold nothing of the operator's. They are copied, so a later edit on
//! the host never shows inside.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

/// dpkg lists each package's files under /etc here, with their digests.
const STATUS: &str = "var/lib/dpkg/status";
/// Even as shipped, these are about logging in, or hold a distribution's own keys.
const LEFT_OUT: [&str; 2] = ["ssh", "key"];

/// A folder in the cache that holds them, made anew when packages have changed. `None` without dpkg.
pub(super) fn folder(cache_dir: &Path) -> Option<PathBuf> {
    copy_of(Path::new("/"), &cache_dir.join("etc")).ok()
}

fn copy_of(host: &Path, copies: &Path) -> io::Result<PathBuf> {
    let about = fs::metadata(host.join(STATUS))?;
    let folder = copies.join(format!("{}-{}", about.mtime(), about.len()));
    if folder.exists() {
        return Ok(folder);
    }
    fs::create_dir_all(copies)?;
    remove_old(copies)?;
    let draft = tempfile::tempdir_in(copies)?;
    let status = fs::read(host.join(STATUS))?;
    for (path, digest) in String::from_utf8_lossy(&status).lines().filter_map(conffile) {
        if let Some((bytes, mode)) = as_shipped(&host.join("etc").join(path), digest) {
            let copy = draft.path().join(path);
            fs::create_dir_all(copy.parent().unwrap_or(draft.path()))?;
            fs::write(&copy, bytes)?;
            fs::set_permissions(&copy, Permissions::from_mode(mode))?;
            // The sandbox's user may be another than ours, whatever our umask.
            for parent in path.ancestors().skip(1) {
                fs::set_permissions(draft.path().join(parent), Permissions::from_mode(0o755))?;
            }
        }
    }
    match fs::rename(draft.path(), &folder) {
        Err(error) if !folder.exists() => Err(error),
        // Or another run was first.
        _ => Ok(folder),
    }
}

/// The path below /etc and the digest, from a line of a package's `Conffiles`.
fn conffile(line: &str) -> Option<(&Path, &str)> {
    let (path, digest) = line.strip_prefix(" /etc/")?.split_once(' ')?;
    let is_plain = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
    (is_plain && !LEFT_OUT.iter().any(|word| path.contains(word))).then(|| (Path::new(path), digest))
}

/// The bytes and mode of a plain file that everybody may read, if it has that digest.
fn as_shipped(file: &Path, digest: &str) -> Option<(Vec<u8>, u32)> {
    let about =
        fs::symlink_metadata(file).ok().filter(|about| about.is_file() && about.mode() & 0o004 != 0)?;
    let bytes = fs::read(file).ok()?;
    (format!("{:x}", md5::compute(&bytes)) == digest).then_some((bytes, about.mode() & 0o755))
}

/// All but the newest, which a live sandbox may be using. Drafts are hidden, and are another run's.
fn remove_old(copies: &Path) -> io::Result<()> {
    let mut names: Vec<_> = fs::read_dir(copies)?.flatten().map(|entry| entry.file_name()).collect();
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort();
    for name in names.iter().rev().skip(1) {
        let _ = fs::remove_dir_all(copies.join(name));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_files_that_are_as_their_packages_shipped_them_are_copied() {
        let host = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str, mode| {
            let path = host.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        };
        write("etc/tool/flags", "shipped", 0o644);
        write("etc/tool/edited", "password = secret", 0o644);
        write("etc/tool/unlisted", "shipped", 0o644);
        write("etc/tool/private", "shipped", 0o640);
        write("etc/tool/apikeys", "shipped", 0o644);
        let listed = ["flags", "edited", "private", "apikeys", "gone"]
            .map(|name| format!(" /etc/tool/{name} {:x}\n", md5::compute("shipped")));
        write(STATUS, &format!("Package: tool\nConffiles:\n{}", listed.concat()), 0o644);

        let copies = host.path().join("copies");
        let folder = copy_of(host.path(), &copies).unwrap();
        let names: Vec<_> =
            fs::read_dir(folder.join("tool")).unwrap().flatten().map(|it| it.file_name()).collect();
        assert_eq!(names, ["flags"]);

        write("etc/tool/flags", "password = secret", 0o644);
        let again = copy_of(host.path(), &copies).unwrap();
        assert_eq!(fs::read_to_string(again.join("tool/flags")).unwrap(), "shipped");
        write(STATUS, &listed.concat(), 0o644);
        assert!(!copy_of(host.path(), &copies).unwrap().join("tool/flags").exists());
    }
}
