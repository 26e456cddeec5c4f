//! The host side of a sandbox: launchers, the channel and the egress proxy.
#![allow(dead_code)]

mod change;
mod command;
pub mod docker;
pub mod egress;
pub mod native;
mod pending;
mod settings;

pub use change::{BadPath, Change, ChangeKind, ChangeSet, ChangedPath, RepoPath};
pub use command::{Command, Finished, Input, OutputStream, TIMED_OUT};
pub use pending::{FileError, Launcher, Sandbox, Snapshot, remove_tree};
pub use settings::{Backend, DEFAULT_WORKDIR, HOME, Settings, Start};
