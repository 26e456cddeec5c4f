//! From a passed run to a pull request.
//!
//! [`intake`] and [`Manners`] come before any token is spent. [`Publisher`] works from the run folder
//! alone, so a run publishes the same way at once or later on another machine.

mod access;
mod body;
mod branch;
mod candidate;
mod ci;
mod draft;
mod intake;
mod manners;
mod markdown;
mod obstacles;
mod publisher;
mod saved;
mod venue;

pub use ci::CiVerdict;
pub use draft::Draft;
pub use intake::{Intake, Intention, intake, intake_repository, locate, repository_of};
pub use manners::Manners;
pub use publisher::{Delivering, Delivery, Publisher};
pub use saved::{CI_FAILURE_FILE, PUBLICATION_FILE, saved_ci_failure};
pub use venue::Venue;

use std::time::Duration;

use runner_record::{Failure, ReasonCode};
use runner_remote::github::RepoRef;

/// How the operator wants a run published.
#[derive(Debug, Clone, Default)]
pub struct Wishes {
    /// Where to push, in place of a fork that is made or found.
    pub fork: Option<RepoRef>,
    /// A person will see the draft, and can overrule an obstacle that is a matter of courtesy.
    pub attended: bool,
    /// How long to follow CI after each push.
    pub watch_ci: Option<Duration>,
}

/// Publishing was asked for, with nobody to confirm it.
pub fn needs_yes() -> Failure {
    Failure::input(ReasonCode::NeedsYes, "there is no terminal on which to ask before opening a pull request")
        .hint("add --yes to publish unattended")
}
