//! The record crate, through its public interface, on run folders made with real git.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

mod attestation;
mod browser;
mod forgery;
mod log;
mod patches;
mod report;
mod sample;
mod tampering;
mod text;
mod view;

use std::process::Command;

/// Whether an outside program that a test needs is here. `RUNNER_TEST_REQUIRE=1` makes its absence fail.
fn available(what: &str, probe: &mut Command) -> bool {
    let found = probe.output().is_ok_and(|output| output.status.success());
    if !found {
        assert!(std::env::var("RUNNER_TEST_REQUIRE").as_deref() != Ok("1"), "{what} is required");
        // The test harness would capture `eprintln!`.
        let _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("SKIPPED: {what} is missing\n").as_bytes(),
        );
    }
    found
}
