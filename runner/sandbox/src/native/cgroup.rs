//! Cgroups for a sandbox, where this user may make them. The guest reads back which limits really hold, and
//! enforces the rest itself, so nothing here is an error.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use runner_guest::protocol::ResourceLimits;

use crate::driver::cpu_quota;

const MOUNT: &str = "/sys/fs/cgroup";
/// The file in a scratch folder that lists its cgroups, for a sweep.
const RECORD: &str = "cgroups";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Controller {
    Memory,
    Pids,
    Cpu,
}

const CONTROLLERS: [(&str, Controller); 3] =
    [("memory", Controller::Memory), ("pids", Controller::Pids), ("cpu", Controller::Cpu)];

#[derive(Debug, PartialEq)]
pub(super) struct ParentCgroup {
    path: PathBuf,
    controllers: Vec<Controller>,
    is_v2: bool,
}

pub(super) fn parents() -> Vec<ParentCgroup> {
    parents_in(Path::new(MOUNT), &fs::read_to_string("/proc/self/cgroup").unwrap_or_default())
}

fn parents_in(mount: &Path, membership: &str) -> Vec<ParentCgroup> {
    let known = |names: &str| -> Vec<Controller> {
        let is_listed = |name| names.split([',', ' ', '\n']).any(|listed| listed == name);
        CONTROLLERS.iter().filter(|(name, _)| is_listed(*name)).map(|(_, controller)| *controller).collect()
    };
    let parent = |line: &str| {
        let (names, own) = line.split_once(':')?.1.split_once(":/")?;
        if !names.is_empty() {
            return Some(ParentCgroup {
                path: mount.join(names).join(own),
                controllers: known(names),
                is_v2: false,
            });
        }
        // A v2 cgroup that holds processes cannot have limited children, so ours goes beside it.
        let path = mount.join(Path::new(own).parent().unwrap_or(Path::new("")));
        let controllers = known(&fs::read_to_string(path.join("cgroup.subtree_control")).ok()?);
        Some(ParentCgroup { path, controllers, is_v2: true })
    };
    membership.lines().filter_map(parent).filter(|parent| !parent.controllers.is_empty()).collect()
}

/// Each is named after the scratch folder.
pub(super) fn create(parents: &[ParentCgroup], scratch: &Path, limits: ResourceLimits) -> Vec<PathBuf> {
    let name = scratch.file_name().unwrap_or_default();
    let wanted: Vec<_> = parents
        .iter()
        .map(|parent| (parent.path.join(name), parent.settings(limits)))
        .filter(|(_, settings)| !settings.is_empty())
        .collect();
    let record: String = wanted.iter().map(|(path, _)| format!("{}\n", path.display())).collect();
    let _ = fs::write(scratch.join(RECORD), record);
    let made = wanted.into_iter().filter(|(path, _)| fs::create_dir(path).is_ok());
    made.map(|(path, settings)| {
        settings.iter().for_each(|(file, value)| _ = set(&path.join(file), value));
        path
    })
    .collect()
}

fn set(file: &Path, value: &str) -> io::Result<()> {
    File::options().write(true).open(file)?.write_all(value.as_bytes())
}

pub(super) fn remove_recorded(scratch: &Path) {
    for cgroup in fs::read_to_string(scratch.join(RECORD)).unwrap_or_default().lines() {
        let _ = fs::remove_dir(cgroup);
    }
}

impl ParentCgroup {
    fn settings(&self, limits: ResourceLimits) -> Vec<(&'static str, String)> {
        let memory = || limits.memory.to_string();
        let of = |controller: &Controller| match (controller, self.is_v2) {
            (Controller::Memory, true) => vec![("memory.max", memory()), ("memory.swap.max", "0".to_owned())],
            (Controller::Memory, false) => {
                vec![("memory.limit_in_bytes", memory()), ("memory.memsw.limit_in_bytes", memory())]
            }
            (Controller::Pids, _) => vec![("pids.max", limits.processes.to_string())],
            (Controller::Cpu, is_v2) => match cpu_quota(limits) {
                Some((quota, period)) if is_v2 => vec![("cpu.max", format!("{quota} {period}"))],
                Some((quota, period)) => {
                    vec![("cpu.cfs_period_us", period.to_string()), ("cpu.cfs_quota_us", quota.to_string())]
                }
                None => Vec::new(),
            },
        };
        self.controllers.iter().flat_map(of).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_nests_and_version_2_goes_beside() {
        let mount = tempfile::tempdir().unwrap();
        let found = |membership| -> Vec<_> {
            let relative = |parent: ParentCgroup| {
                (parent.path.strip_prefix(mount.path()).unwrap().to_owned(), parent.controllers)
            };
            parents_in(mount.path(), membership).into_iter().map(relative).collect()
        };
        assert_eq!(
            found("4:memory:/job\n3:cpuset:/\n2:cpu,cpuacct:/\n0::/job\n"),
            [("memory/job".into(), vec![Controller::Memory]), ("cpu,cpuacct".into(), vec![Controller::Cpu])]
        );
        fs::create_dir(mount.path().join("app.slice")).unwrap();
        fs::write(mount.path().join("app.slice/cgroup.subtree_control"), "memory pids\n").unwrap();
        assert_eq!(
            found("0::/app.slice/shell.scope\n"),
            [("app.slice".into(), vec![Controller::Memory, Controller::Pids])]
        );
    }
}
