//! Saving a conversation's edits as they are made, so that no way of stopping loses them.

use runner_record::event::CommitKind;
use runner_record::log::Log;
use runner_record::{Failure, ReasonCode};
use runner_sandbox::Sandbox;

use crate::pipeline::history::History;
use crate::workspace::{ChangeCollector, Collected, Workspace};

pub(super) struct Checkpoints<'a> {
    history: &'a History,
    log: &'a Log,
    kind: CommitKind,
    collector: ChangeCollector<'a>,
    /// Read from the sandbox, and not yet in the run folder.
    unsaved: Option<Collected>,
    is_failing: bool,
}

impl<'a> Checkpoints<'a> {
    /// For a sandbox at the head. `kind` is that of the commit which the conversation is to make.
    pub async fn new(
        workspace: &'a Workspace,
        history: &'a History,
        log: &'a Log,
        kind: CommitKind,
    ) -> Result<Self, Failure> {
        let collector = ChangeCollector::new(workspace.sandboxes(), &history.head().tree).await?;
        Ok(Self { history, log, kind, collector, unsaved: None, is_failing: false })
    }

    /// While the sandbox lives it still holds the edits, so a save that fails is tried again after the next call.
    pub async fn after_call(&mut self, sandbox: &mut Sandbox) -> Result<(), Failure> {
        match self.save_live(sandbox).await {
            Ok(()) => self.is_failing = false,
            Err(failure) if failure.code == ReasonCode::SandboxDied => return Err(failure),
            Err(_) if self.is_failing => {}
            Err(failure) => {
                self.is_failing = true;
                self.log.notice(format!("the latest edits are not saved yet: {}", failure.message.as_data()));
            }
        }
        Ok(())
    }

    async fn save_live(&mut self, sandbox: &mut Sandbox) -> Result<(), Failure> {
        if let Some(collected) = self.collector.collect_live(sandbox).await? {
            self.unsaved = Some(collected);
        }
        if let Some(collected) = &self.unsaved {
            self.history.checkpoint(collected, self.kind).await?;
        }
        self.unsaved = None;
        Ok(())
    }

    /// Also takes in what a call that was cut short had done, unless the sandbox was `collected` already.
    pub async fn at_stop(mut self, sandbox: &mut Sandbox, collected: Option<Collected>) {
        let saving = async {
            let collected = match collected {
                Some(collected) => collected,
                None => self.collector.collect(sandbox, &[]).await?,
            };
            self.history.checkpoint(&collected, self.kind).await
        };
        if let Err(failure) = saving.await {
            let why = failure.message.as_data();
            self.log.notice(format!("the last checkpoint stands, and any edit since is not saved: {why}"));
        }
    }
}
