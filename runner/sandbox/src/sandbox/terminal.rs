//! Running a command for a person, on a pseudo-terminal that the guest makes.

use std::io;

use runner_guest::protocol::{TerminalSize, ToGuest};
use runner_record::Failure;
use tokio::sync::watch;

use super::Sandbox;
use crate::{Command, CommandInput, Finished};

impl Sandbox {
    /// The terminal follows `size`. A person ends the command, so `limits.seconds` does not. `on_output` gets the
    /// exact bytes, which no real terminal should be shown unfiltered. The log gets none, since they echo the keys.
    pub async fn run_in_terminal(
        &mut self,
        command: Command,
        keys: CommandInput,
        mut size: watch::Receiver<TerminalSize>,
        mut on_output: impl FnMut(&[u8]) -> io::Result<()> + Send,
    ) -> Result<Finished, Failure> {
        let command = Command { terminal: Some(size.clone()), ..command.output_logged_elsewhere() };
        let outbox = self.channel.outbox();
        let resizing = async {
            while size.changed().await.is_ok() {
                let now = *size.borrow_and_update();
                outbox.send(ToGuest::Resize(now)).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            finished = self.run_streaming(command, Some(keys), |_, bytes| on_output(bytes)) => finished,
            never = resizing => never,
        }
    }
}
