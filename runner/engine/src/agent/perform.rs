//! Carries a call out in the sandbox.

use std::time::Duration;

use runner_record::Failure;
use runner_sandbox::{Command, FileError, Sandbox};

use super::tools::Action;
use super::{Tuning, present};

/// Larger files are for `shell_run`.
const MAX_FILE_BYTES: u64 = 8 << 20;

/// What the model is told of one call.
#[derive(Debug, Default)]
pub(super) struct ToolAnswer {
    pub text: String,
    /// The call could not be carried out. A command that ran and failed is no error.
    pub is_error: bool,
    /// It let time pass on purpose, so to repeat it is not to be stuck.
    pub waited: bool,
}

impl ToolAnswer {
    pub fn done(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(problem: impl AsRef<str>) -> Self {
        Self { text: format!("Error: {}", problem.as_ref()), is_error: true, waited: false }
    }
}

/// Where actions take place: a sandbox, or a stand-in in the loop's own tests.
pub(super) trait Performer {
    async fn perform(
        &mut self,
        action: Action,
        tuning: &Tuning,
        time_left: Duration,
    ) -> Result<ToolAnswer, Failure>;
}

impl Performer for Sandbox {
    async fn perform(
        &mut self,
        action: Action,
        tuning: &Tuning,
        time_left: Duration,
    ) -> Result<ToolAnswer, Failure> {
        let answer = match action {
            Action::Run { command, timeout } => {
                let run = Command::shell(&command)
                    .timeout(timeout.map_or(time_left, |timeout| timeout.min(time_left)))
                    .keep_output(tuning.output_bytes)
                    .output_logged_elsewhere();
                Ok(present::command(&command, &self.run(run).await?, tuning))
            }
            Action::Read { path, first, last } => {
                let file = self.read_text(&path, MAX_FILE_BYTES).await?;
                file.map(|file| present::file(&file, first, last, tuning))
            }
            Action::Search { pattern, path } => {
                self.search(&pattern, path.as_deref()).await?.map(|hits| present::hits(&hits, tuning))
            }
            Action::Write { path, content } => {
                self.write_text(&path, &content).await?.map(|stored| present::written(&content, &stored))
            }
            Action::Edit { path, old, new } => {
                self.edit_file(&path, &old, &new).await?.map(|()| ToolAnswer::done("Replaced."))
            }
        };
        Ok(answer.unwrap_or_else(|error: FileError| present::file_error(&error)))
    }
}
