//! Ways in for the fuzz targets.

use std::sync::Arc;

use runner_guest::protocol::{Boot, Limits};
use runner_policy::Stage;
use runner_record::Failure;
use runner_record::log::Log;

use crate::backend::LastWords;
use crate::channel::Channel;
use crate::egress::Egress;
use crate::{ChangeSet, RepoPath};

/// Listens to a guest that says these bytes, until the channel fails.
pub async fn hear(bytes: Vec<u8>) -> Failure {
    let egress = Egress::new(Arc::default(), &Default::default(), Log::unsaved());
    let boot = Boot {
        native: None,
        workdir: "/work".into(),
        search_path: String::new(),
        files: Vec::new(),
        limits: Limits { memory: 0, processes: 0, disk: 0, cpus: 0.0 },
        cgroups: Vec::new(),
        syscalls: Default::default(),
        not_before: 0,
    };
    let (guest, gateway) = (std::io::Cursor::new(bytes), egress.gateway(Stage::Agent, false));
    let mut channel = Channel::open(guest, tokio::io::sink(), LastWords::default(), gateway, &boot);
    loop {
        if let Err(failure) = channel.hear().await {
            return failure;
        }
    }
}

pub fn path_below_a_file(changes: &ChangeSet) -> Option<&RepoPath> {
    changes.path_below_a_file()
}
