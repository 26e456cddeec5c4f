//! A sandbox whose edits are saved as they are made.

use std::time::Duration;

use runner_record::Failure;
use runner_sandbox::Sandbox;

use super::Tuning;
use super::perform::{Performer, ToolAnswer};
use super::tools::Action;

pub(super) struct Saving<'a, F> {
    pub sandbox: &'a mut Sandbox,
    pub save: F,
}

impl<F: AsyncFnMut(&mut Sandbox) -> Result<(), Failure>> Performer for Saving<'_, F> {
    async fn perform(
        &mut self,
        action: Action,
        tuning: &Tuning,
        time_left: Duration,
    ) -> Result<ToolAnswer, Failure> {
        let only_reads = matches!(action, Action::Read { .. } | Action::Search { .. });
        let answer = self.sandbox.perform(action, tuning, time_left).await?;
        if !only_reads {
            (self.save)(self.sandbox).await?;
        }
        Ok(answer)
    }
}
