//! Where a repository is, as a person or a log names it.

use std::path::Path;

use runner_record::log::Log;
use runner_remote::github::{GitHub, RepoRef};

use crate::git::Source;
use crate::settings::Settings;

impl Source {
    /// A URL, in git's `user@host:path` form too, or else a path.
    pub fn parse(text: &str) -> Self {
        let has_host = text.split_once(':').is_some_and(|(host, _)| !host.is_empty() && !host.contains('/'));
        if has_host && !Path::new(text).exists() {
            Self::Url { url: text.trim().into(), branch: None, auth: None }
        } else {
            Self::Path(text.into())
        }
    }

    /// With the operator's GitHub token, if the URL is on the server that the token is for.
    pub async fn authorized(mut self, settings: &Settings, log: &Log) -> Self {
        if let Self::Url { url, auth: auth @ None, .. } = &mut self
            && url.starts_with("http")
        {
            let host = RepoRef::parse(url).ok().and_then(|repo| repo.host);
            let github = GitHub::connect(settings.host_env(), host.as_deref(), log).await;
            *auth = github.ok().and_then(|github| github.git_auth());
        }
        self
    }
}
