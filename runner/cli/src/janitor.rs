//! Deletes the scratch folders of a `runner` that could not: one that was killed, or stopped at once.
//!
//! A shell waits on a pipe, which costs a short command far less than a second copy of this program would.
//! If the pipe ends without a word, the shell runs this program again, to sweep.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// In place of a subcommand, and followed by the folders to sweep.
pub const FLAG: &str = "--sweep-scratch";
/// The first lets sandboxes end. The second is for what a git process that outlived us went on to write.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

pub struct Janitor(Child);

impl Janitor {
    /// Without one, the next run sweeps.
    pub fn start(roots: &[PathBuf]) -> Option<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"read -r _ || exec "$0" "$@""#]).arg(std::env::current_exe().ok()?).arg(FLAG);
        // In a group of its own, out of reach of a signal that is meant for ours.
        shell.args(roots).env_clear().current_dir("/").process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok().map(Self)
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.stdin.take().map(|mut pipe| pipe.write_all(b"\n"));
        let _ = self.0.wait();
    }
}

/// Folders that a live run has locked are left alone.
pub fn sweep(roots: &[PathBuf]) {
    for pause in PAUSES {
        std::thread::sleep(pause);
        roots.iter().for_each(|root| runner_sandbox::native::sweep(root));
    }
}
