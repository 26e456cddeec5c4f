//! The observer: rebuilds a run from its folder, and believes nothing that the engine says of it.

mod verdict;

pub use verdict::{Check, Status, Verdict, Verdicts};

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::attestation::PublicKey;
use crate::{Failure, log};

#[derive(Clone)]
pub struct Options {
    /// A repository, bare or not, that holds the base's objects.
    pub repo: Option<PathBuf>,
    /// The key that must have signed the attestation.
    pub key: Option<PublicKey>,
    /// False while the run is still going, when only the log, the patch and the bundle exist.
    pub closed: bool,
    /// Only `PATH` is used, to find git.
    pub env: BTreeMap<String, String>,
}

impl Default for Options {
    fn default() -> Self {
        Self { repo: None, key: None, closed: true, env: BTreeMap::new() }
    }
}

/// Fails only when `dir` is no run folder at all, or the machine cannot make the checks. It blocks.
pub fn verify(dir: &Path, _options: &Options) -> Result<Verdicts, Failure> {
    let mut verdicts = Verdicts::default();
    verdicts.set(match log::read(dir)?.damage {
        Some(damage) => Verdict::new(Check::Chain, Status::Fail, damage),
        None => Verdict::new(Check::Chain, Status::Pass, "the chain is whole"),
    });
    Ok(verdicts)
}
