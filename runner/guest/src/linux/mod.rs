//! The guest program.
//!
//! It has one thread. So it can fork safely, needs no spare process when a limit is hit, and offers a
//! command no thread id to aim at.

mod addrconfig;
mod channel;
mod command;
mod confine;
mod error;
mod files;
mod limits;
mod processes;
mod relay;
mod rootfs;
mod seccomp;
mod server;
mod supervisor;
mod sys;
mod terminal;
mod tree;
mod watcher;

use std::process::ExitCode;

use channel::HostChannel;
use error::ResultExt;
use server::LaunchState;

use crate::protocol::{Boot, FromGuest};

pub fn main() -> ExitCode {
    sys::drop_inherited_state();
    let mut channel = HostChannel::new();
    let outcome =
        channel.receive::<Boot>().context("read the first message").and_then(|boot| match &boot.native {
            Some(native) => supervisor::run(&boot, native, &mut channel),
            None => {
                let launch = LaunchState {
                    counters: limits::Counters::open(&boot.cgroups, boot.limits),
                    ..LaunchState::default()
                };
                server::run(&boot, launch, &mut channel)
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
