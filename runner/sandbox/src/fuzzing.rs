//! Ways in for the fuzz targets.

use runner_record::Failure;

use crate::channel::scripted::replaying;
use crate::{ChangeSet, RepoPath};

/// Listens to a guest that says these bytes, until the channel fails.
pub async fn receive(bytes: Vec<u8>) -> Failure {
    let mut channel = replaying(bytes);
    loop {
        if let Err(failure) = channel.receive().await {
            return failure;
        }
    }
}

pub fn path_below_a_file(changes: &ChangeSet) -> Option<&RepoPath> {
    changes.path_below_a_file()
}
