//! GitHub's REST API.

mod git_auth;
mod reference;

pub use git_auth::GitAuth;
pub use reference::{IssueRef, RepoRef};
