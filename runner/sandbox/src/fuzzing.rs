//! Ways in for the fuzz targets.

use runner_record::Failure;

use crate::channel::scripted::hearing;
use crate::{ChangeSet, RepoPath};

/// Listens to a guest that says these bytes, until the channel fails.
pub async fn hear(bytes: Vec<u8>) -> Failure {
    let mut channel = hearing(bytes);
    loop {
        if let Err(failure) = channel.hear().await {
            return failure;
        }
    }
}

pub fn path_below_a_file(changes: &ChangeSet) -> Option<&RepoPath> {
    changes.path_below_a_file()
}
