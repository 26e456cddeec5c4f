//! Reading and writing single files, with no more rights than a command has.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};

use crate::protocol::{Bytes, FileProblem};

impl From<io::Error> for FileProblem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => FileProblem::NotFound,
            _ => FileProblem::Other(error.to_string()),
        }
    }
}

/// Never waits for a pipe or a device, and never opens the guest's own memory through /proc.
fn open_regular(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let kind = file.metadata()?.file_type();
    if kind.is_dir() {
        return Err(io::Error::other("it is a folder"));
    }
    if !kind.is_file() || fstatfs(&file)?.filesystem_type() == PROC_SUPER_MAGIC {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}

pub fn read(path: &Path, max: u64) -> Result<Bytes, FileProblem> {
    let file = open_regular(path, File::options().read(true))?;
    let size = file.metadata()?.len();
    if size > max {
        return Err(FileProblem::TooLarge(size));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(max).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// Writes in place, so a file keeps its mode and a link its target.
pub fn write(path: &Path, bytes: &[u8], not_before: i64) -> io::Result<File> {
    let time = later_time(path, not_before);
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    let mut file = open_regular(path, File::options().write(true).create(true).truncate(false))?;
    file.set_len(0)?;
    file.write_all(bytes)?;
    file.set_modified(time)?;
    Ok(file)
}

/// Python compares whole seconds and cargo compares with its last build, so a changed file gets a later
/// second than it had and than the snapshot was taken in. Otherwise they would run the old code.
fn later_time(path: &Path, not_before: i64) -> SystemTime {
    let second = not_before.max(second_after(path));
    let floor = UNIX_EPOCH.checked_add(Duration::from_secs(second.max(0) as u64));
    floor.unwrap_or(UNIX_EPOCH).max(SystemTime::now())
}

pub fn second_after(path: &Path) -> i64 {
    fs::metadata(path).map_or(0, |meta| meta.mtime().saturating_add(1))
}
