//! The interface of a sandbox, ahead of its launchers.
#![allow(unused_variables, missing_docs)]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use runner_record::log::Log;
use runner_record::{Failure, Untrusted};

use crate::*;

pub(crate) fn unbuilt<T>() -> Result<T, Failure> {
    Err(Failure::service("sandbox", "no launcher is built yet"))
}

/// Why a file tool could not do as asked, in words for the model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("there is no such file")]
    NotFound,
    #[error("the file has {size} bytes, more than the {max} that can be read")]
    TooLarge { size: u64, max: u64 },
    #[error("{0}")]
    Other(String),
}

#[derive(Debug, Clone)]
pub struct Snapshot(PathBuf);

impl Snapshot {
    /// `None` unless `dir` holds a whole snapshot. It cannot be removed while a clone of this lives.
    pub fn open(dir: &Path) -> Option<Self> {
        None
    }
    pub fn dir(&self) -> &Path {
        &self.0
    }
    /// Deletes the snapshot in `dir` unless some run is using it, and says whether it did.
    pub fn remove(dir: &Path) -> Result<bool, Failure> {
        unbuilt()
    }
}

/// Deletes a folder that a sandbox wrote: read-only folders too, and following no link.
pub fn remove_tree(path: &Path) -> std::io::Result<()> {
    std::fs::remove_dir_all(path)
}

#[derive(Clone)]
pub struct Launcher(BTreeMap<String, String>, Settings, egress::Egress);

impl Launcher {
    pub fn settings(&self) -> &Settings {
        &self.1
    }
    pub fn egress(&self) -> &egress::Egress {
        &self.2
    }

    pub async fn new(settings: Settings, log: Log) -> Result<Self, Failure> {
        unbuilt()
    }
    /// Never `Auto`.
    pub fn backend(&self) -> Backend {
        Backend::Native
    }
    pub fn fingerprint(&self) -> &str {
        ""
    }
    pub fn workdir(&self) -> &str {
        DEFAULT_WORKDIR
    }
    /// The variables that the backend gives every command: `PATH`, `HOME` and the image's own.
    pub fn base_env(&self) -> &BTreeMap<String, String> {
        &self.0
    }
    pub async fn start(&self, start: Start) -> Result<Sandbox, Failure> {
        unbuilt()
    }
}

pub struct Sandbox(egress::Gateway);

impl Sandbox {
    pub fn gateway(&self) -> &egress::Gateway {
        &self.0
    }

    pub fn id(&self) -> u32 {
        0
    }
    pub fn workdir(&self) -> &str {
        DEFAULT_WORKDIR
    }
    pub fn isolation(&self) -> runner_record::event::Isolation {
        Default::default()
    }
    pub async fn copy_in(&mut self, host_dir: &Path) -> Result<(), Failure> {
        unbuilt()
    }
    /// Copies only these paths of `host_dir` (folders with all that is in them); missing ones are skipped.
    pub async fn copy_paths_in(&mut self, host_dir: &Path, paths: Vec<PathBuf>) -> Result<(), Failure> {
        unbuilt()
    }
    pub async fn run(&mut self, command: Command) -> Result<Finished, Failure> {
        unbuilt()
    }
    /// An error from `on_output` ends the command as a broken pipe would.
    pub async fn run_streaming(
        &mut self,
        command: Command,
        stdin: Option<Input>,
        on_output: impl FnMut(OutputStream, &[u8]) -> std::io::Result<()> + Send,
    ) -> Result<Finished, Failure> {
        unbuilt()
    }
    pub async fn read_file(&mut self, path: &str, max: u64) -> Result<Result<Vec<u8>, FileError>, Failure> {
        unbuilt()
    }
    pub async fn write_file(&mut self, path: &str, bytes: &[u8]) -> Result<Result<(), FileError>, Failure> {
        unbuilt()
    }
    pub async fn edit_file(
        &mut self,
        path: &str,
        old: &str,
        new: &str,
    ) -> Result<Result<(), FileError>, Failure> {
        unbuilt()
    }
    /// Lines of `path:line:text`; empty when nothing matches.
    pub async fn search(
        &mut self,
        pattern: &str,
        path: Option<&str>,
    ) -> Result<Result<Untrusted, FileError>, Failure> {
        unbuilt()
    }
    pub async fn apply(&mut self, changes: &ChangeSet) -> Result<(), Failure> {
        unbuilt()
    }
    pub async fn mark(&mut self) -> Result<(), Failure> {
        unbuilt()
    }
    pub async fn changed_paths(&mut self) -> Result<Vec<ChangedPath>, Failure> {
        unbuilt()
    }
    pub async fn read_changes(&mut self, paths: &[RepoPath]) -> Result<ChangeSet, Failure> {
        unbuilt()
    }
    pub async fn start_service(&mut self, command: &str, ready: Option<&str>) -> Result<(), Failure> {
        unbuilt()
    }
    pub async fn snapshot(self, dir: &Path) -> Result<Snapshot, Failure> {
        unbuilt()
    }
    pub async fn close(self) {}
}
