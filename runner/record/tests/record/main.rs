//! The record crate, through its public interface, on run folders made with real git.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

mod attestation;
mod browser;
mod checks;
mod forgery;
mod log;
mod patches;
mod report;
mod sample;
mod tampering;
mod text;
mod view;

use std::process::Command;

/// Whether an outside program that a test needs is here.
fn available(what: &str, probe: &mut Command) -> bool {
    let found = probe.output().is_ok_and(|output| output.status.success());
    if !found {
        runner_fakes::skip(&format!("{what} is missing"));
    }
    found
}
