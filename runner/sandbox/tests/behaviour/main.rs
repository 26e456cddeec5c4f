//! One suite for both backends, on the real kernel and a real engine.
//!
//! Docker is tried when `RUNNER_TEST_IMAGE` names an image with bash, git and python3. With
//! `RUNNER_TEST_REQUIRE=1`, whatever would be skipped fails. `RUNNER_TEST_RUNTIME` names an OCI runtime.
#![cfg(target_os = "linux")]
#![allow(
    clippy::unwrap_used,
    clippy::print_stderr,
    reason = "a test's helpers may fail it, and say why it skips"
)]

mod changes;
mod commands;
mod containment;
mod files;
mod images;
mod lifetime;
mod limits;
mod ordinary;
mod rig;
mod services;
mod snapshots;
mod toolchains;
