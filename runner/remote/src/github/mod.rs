//! GitHub's REST API. Replies are read leniently: a missing or null field takes its default.

mod checks;
mod client;
mod endpoint;
mod git_auth;
mod issues;
mod pulls;
mod reference;
mod reply;
mod repositories;
#[cfg(test)]
mod tests;
mod workflows;

pub use checks::{Check, CheckState, WorkflowAttempt};
pub use client::GitHub;
pub use git_auth::GitAuth;
pub use issues::{Issue, IssueComment};
pub use pulls::{Head, MAX_BODY_CHARS, MAX_TITLE_CHARS, NewPull, Opened, Pull};
pub use reference::{IssueRef, RepoRef};
pub use repositories::{Permissions, Repository, User, Viewer};

/// Safe in a URL's path or query. Slashes stay as they are.
fn escaped(text: &str) -> String {
    let escaped: String = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
    escaped.replace('+', "%20").replace("%2F", "/")
}
