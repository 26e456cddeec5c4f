//! The log's record of a command that is running.

use std::time::Instant;

use runner_record::event::{CommandEnd, Event};
use runner_record::log::Log;

/// Logs a command's end when it is dropped, so that each start has one, however the command was abandoned.
pub(super) struct CommandSpan {
    pub log: Log,
    pub started: Instant,
    pub end: CommandEnd,
}

impl Drop for CommandSpan {
    fn drop(&mut self) {
        let (output, refusals) = (self.end.output.take(), std::mem::take(&mut self.end.refusals));
        let duration_ms = self.started.elapsed().as_millis() as u64;
        self.log.append(Event::CommandFinished(CommandEnd { duration_ms, output, refusals, ..self.end }));
    }
}
