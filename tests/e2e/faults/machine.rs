//! The processes below this one, and mounts of our own.

use std::fs;
use std::path::{Path, PathBuf};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

#[derive(Debug)]
pub struct Process {
    pub pid: Pid,
    pub command: String,
}

/// The living descendants of `parent`, less `spared` and its own.
pub fn descendants(parent: Pid, spared: Option<Pid>) -> Vec<Process> {
    let mut found = Vec::new();
    for pid in children(parent).into_iter().filter(|&pid| Some(pid) != spared) {
        // A zombie has no command line.
        let command = read(format!("/proc/{pid}/cmdline")).replace('\0', " ");
        found.extend((!command.is_empty()).then_some(Process { pid, command }));
        found.extend(descendants(pid, spared));
    }
    found
}

/// Collects the dead orphans with this name, which would count as alive to whoever has their id.
pub fn reap(name: &str) {
    for pid in children(Pid::this()) {
        if read(format!("/proc/{pid}/comm")).starts_with(name) {
            let _ = waitpid(pid, Some(WaitPidFlag::WNOHANG));
        }
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    let child = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let status = read(entry.path().join("stat"));
        let its_parent: i32 = status.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
        (its_parent == parent.as_raw()).then(|| Pid::from_raw(pid))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(child).collect()
}

/// Empty if there is no such file.
pub fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub fn entries(dir: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

pub fn mounts_below(dir: &Path) -> Vec<PathBuf> {
    let table = read("/proc/self/mounts");
    let points = table.lines().filter_map(|line| line.split(' ').nth(1)).map(PathBuf::from);
    points.filter(|point| point.starts_with(dir) && point != dir).collect()
}

/// Dropping it takes away every mount below it too.
pub struct Mount(PathBuf);

impl Mount {
    pub fn small_disk(dir: &Path) -> Self {
        mount(Some("tmpfs"), dir, Some("tmpfs"), MsFlags::empty(), Some("size=16m")).unwrap();
        Self(dir.to_owned())
    }

    pub fn onto_itself(dir: &Path) -> Self {
        mount(Some(dir), dir, None::<&str>, MsFlags::MS_BIND, None::<&str>).unwrap();
        Self(dir.to_owned())
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = umount2(&self.0, MntFlags::MNT_DETACH);
    }
}
