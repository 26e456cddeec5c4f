//! End-to-end tests of the real binary, on the real kernel, engine and git. Only GitHub and the models
//! are fakes.
#![allow(
    clippy::unwrap_used,
    clippy::print_stderr,
    reason = "a test's helpers may fail it, and say why it skips"
)]

mod harness;
#[allow(dead_code)]
mod sample;

mod agent;
mod audit;
mod bad_input;
mod ci_job;
mod demo;
mod eval;
mod improve;
mod doctor;
mod egress;
mod evidence;
mod doctor;
mod egress;
mod eval;
mod exec;
mod fix;
mod gate;
mod github;
mod images;
mod misbehaving;
mod guardrails;
mod projects;
mod policy;
mod resume;
mod rounds;
mod records;
mod setup;
