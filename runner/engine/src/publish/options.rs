//! What the operator asks of publishing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use runner_record::{Failure, ReasonCode};
use runner_remote::github::RepoRef;

use crate::git::Repo;

/// What is to become of a run that passes.
#[derive(Debug, Clone, Default)]
pub enum PublishMode {
    #[default]
    Local,
    /// Another CI job publishes it, whose token this one does not hold.
    Later,
    Now(PublishOptions),
}

/// How the operator wants a run published.
#[derive(Debug, Clone, Default)]
pub struct PublishOptions {
    /// Where to push, in place of a fork that is made or found.
    pub fork: Option<RepoRef>,
    /// A person will see the draft, and can overrule an obstacle that is a matter of courtesy.
    pub attended: bool,
    /// How long to follow CI after each push.
    pub watch_ci: Option<Duration>,
}

/// One run folder to publish, and what is needed to do so.
pub struct PublishRequest {
    pub run_dir: PathBuf,
    /// The repository that the run used. Without it, upstream is cloned.
    pub repo: Option<Repo>,
    /// Where to publish a run that does not itself say.
    pub upstream: Option<RepoRef>,
    /// False while the run is still going.
    pub sealed: bool,
    pub options: PublishOptions,
    pub env: BTreeMap<String, String>,
    pub scratch_root: PathBuf,
}

/// The failure for publishing that was asked for with nobody to confirm it.
pub fn needs_yes() -> Failure {
    Failure::input(ReasonCode::NeedsYes, "there is no terminal on which to ask before opening a pull request")
        .hint("add --yes to publish unattended")
}
