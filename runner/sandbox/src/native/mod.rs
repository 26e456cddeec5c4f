//! Sandboxes made of the kernel's namespaces, with the host's toolchains read-only.

use std::collections::BTreeMap;
use std::path::Path;

use runner_record::Failure;
use runner_record::event::Isolation;

/// Starts and ends an empty native sandbox, and tells what isolation it had.
pub async fn check(_scratch_root: &Path, _host_env: &BTreeMap<String, String>) -> Result<Isolation, Failure> {
    crate::pending::unbuilt()
}
