//! One live sandbox.
//!
//! Any of its futures may be dropped. The next call then kills the command that was running, and goes on.

mod changes;
mod files;
mod offline;
mod output;
mod run;
mod services;
mod transfer;

pub use files::FileError;
pub(crate) use run::Shell;
use runner_record::event::Isolation;

use crate::backend::Enclosure;
use crate::channel::Channel;
use crate::egress::Gateway;
use crate::{Launcher, Snapshot};

/// Dropping it ends it; [`Sandbox::close`] also waits until nothing is left.
pub struct Sandbox {
    channel: Channel,
    enclosure: Box<dyn Enclosure>,
    standing: Standing,
    services: services::Services,
    /// A command whose start is in the log, and whose end is not yet.
    unfinished: Option<run::Unfinished>,
}

/// What stays the same for a sandbox's whole life.
pub(crate) struct Standing {
    pub id: u32,
    pub launcher: Launcher,
    pub isolation: Isolation,
    pub gateway: Gateway,
    pub shell: Shell,
    /// Held so that it is not removed from under the sandbox.
    pub from: Option<Snapshot>,
}

impl Sandbox {
    pub(crate) fn new(channel: Channel, enclosure: Box<dyn Enclosure>, standing: Standing) -> Self {
        Self { channel, enclosure, standing, services: Default::default(), unfinished: None }
    }

    pub fn id(&self) -> u32 {
        self.standing.id
    }

    pub fn workdir(&self) -> &str {
        self.standing.launcher.workdir()
    }

    pub fn isolation(&self) -> Isolation {
        self.standing.isolation.clone()
    }

    pub fn gateway(&self) -> &Gateway {
        &self.standing.gateway
    }

    pub async fn close(self) {
        drop((self.unfinished, self.channel));
        self.enclosure.end().await;
    }

    /// The channel, for a new request, which ends any command that was abandoned.
    fn guest(&mut self) -> &mut Channel {
        self.unfinished = None;
        &mut self.channel
    }

    fn limits(&self) -> runner_policy::Limits {
        self.standing.launcher.settings().policy.limits
    }
}
