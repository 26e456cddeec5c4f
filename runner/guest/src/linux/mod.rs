//! The guest program.
//!
//! It has one thread. So it can fork safely, needs no spare process when a limit is hit, and offers a
//! command no thread id to aim at.

mod channel;
mod command;
mod confine;
mod files;
mod limits;
mod processes;
mod relay;
mod rootfs;
mod seccomp;
mod server;
mod sys;
mod tree;
mod warden;
mod watcher;

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;

use channel::Channel;

use crate::protocol::{Boot, FromGuest};

/// An error names the step that failed.
type Result<T> = std::result::Result<T, String>;

trait Step<T> {
    /// `doing` completes "could not …".
    fn step(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Step<T> for std::result::Result<T, E> {
    fn step(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| format!("could not {doing}: {error}"))
    }
}

/// What the launcher left for the server to know.
#[derive(Default)]
struct Premises {
    counters: limits::Counters,
    /// The host's folders, where they lie inside the sandbox's own.
    foreign: Vec<PathBuf>,
    overlay: bool,
}

pub fn main() -> ExitCode {
    sys::shed_inheritance();
    let mut channel = Channel::new();
    let outcome =
        channel.receive::<Boot>().step("read the first message").and_then(|boot| match &boot.native {
            Some(native) => warden::run(&boot, native, &mut channel),
            None => {
                let premises = Premises {
                    counters: limits::Counters::open(&boot.cgroups, boot.limits),
                    ..Premises::default()
                };
                server::run(&boot, premises, &mut channel)
            }
        });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(why) => {
            channel.send(&FromGuest::Reply(0, Err(why)));
            ExitCode::FAILURE
        }
    }
}
