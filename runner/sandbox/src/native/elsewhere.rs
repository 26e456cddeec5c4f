//! The native backend on a host that is not Linux, where there is none.

use std::collections::BTreeMap;
use std::path::Path;

use runner_record::event::Isolation;
use runner_record::{Failure, ReasonCode};

use crate::backend::Driver;
use crate::{Scratch, Settings};

pub const EXISTS: bool = false;

fn unavailable() -> Failure {
    Failure::input(ReasonCode::NoNativeBackend, "the native backend needs Linux")
        .hint("start Docker or Podman, and use `--backend docker`")
}

pub async fn check(_: &Path, _: &BTreeMap<String, String>) -> Result<Isolation, Failure> {
    Err(unavailable())
}

pub(crate) fn driver(_: &Settings, _: &str) -> Result<Box<dyn Driver>, Failure> {
    Err(unavailable())
}

pub fn sweep(scratch_root: &Path) {
    Scratch::sweep(scratch_root, |_| {});
}

pub(crate) fn explain(failure: Failure) -> Failure {
    failure
}
