//! The native backend on a host that is not Linux, where there is none.

use std::path::Path;

use runner_record::{Failure, ReasonCode};

use crate::driver::Driver;
use crate::{SandboxSettings, Scratch};

pub const EXISTS: bool = false;

pub(crate) fn driver(_: &SandboxSettings, _: &str) -> Result<Box<dyn Driver>, Failure> {
    Err(Failure::input(ReasonCode::NoNativeBackend, "the native backend needs Linux")
        .hint("start Docker or Podman, and use `--backend docker`"))
}

pub fn sweep(scratch_root: &Path) {
    Scratch::sweep(scratch_root, |_| {});
}
