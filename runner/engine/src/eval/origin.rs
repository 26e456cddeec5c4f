//! Getting each case's repository, without cloning a large one again for every case.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use runner_record::log::Log;
use runner_record::{Failure, sha256};

use super::case::Code;
use crate::git::{Repo, Source};
use crate::settings::Settings;

pub(super) struct Origins<'a> {
    settings: &'a Settings,
    /// Holds the repositories that are made from plain folders.
    made: PathBuf,
    /// Clones that no run is using, by location. The latest come first.
    idle: Mutex<VecDeque<(String, Repo)>>,
    most_idle: usize,
}

impl<'a> Origins<'a> {
    pub fn new(settings: &'a Settings, made: PathBuf, jobs: usize) -> Self {
        Self { settings, made, idle: Mutex::default(), most_idle: jobs.max(4) }
    }

    /// The repository, with the case's commit as its head.
    pub async fn take(&self, code: &Code) -> Result<Repo, Failure> {
        let obtain = async |source: Source| {
            let source = source.authorized(self.settings, &Log::unsaved()).await;
            Repo::obtain(&source, &self.settings.sandbox.scratch_root, self.settings.host_env()).await
        };
        let (location, commit) = match code {
            Code::Folder(folder) => {
                return obtain(Source::Path(
                    commit_folder(folder, &self.made, self.settings.host_env()).await?,
                ))
                .await;
            }
            Code::Repository { location, commit } => (location, commit),
        };
        let idle = {
            let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
            idle.iter().position(|(known, _)| known == location).and_then(|index| idle.remove(index))
        };
        let repo = match idle {
            Some((_, repo)) => repo,
            None => obtain(Source::parse(location)).await?,
        };
        repo.at(commit).await.inspect_err(|_| self.give_back(code, repo.clone()))
    }

    pub fn give_back(&self, code: &Code, repo: Repo) {
        if let Code::Repository { location, .. } = code {
            let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
            idle.push_front((location.clone(), repo));
            idle.truncate(self.most_idle);
        }
    }
}

/// A bare repository whose one commit is the same on every machine. Its name is the commit's digest,
/// since the folder's own might tell the model what is expected.
pub(crate) async fn commit_folder(
    folder: &Path,
    under: &Path,
    env: &BTreeMap<String, String>,
) -> Result<PathBuf, Failure> {
    let making = async {
        std::fs::create_dir_all(under)?;
        let draft = tempfile::tempdir_in(under)?;
        let git = async |args: &[&str]| run_git(draft.path(), folder, args, env).await;
        git(&["init", "-q", "--bare", "--template=", "-b", "main"]).await?;
        git(&["--work-tree=.", "add", "-A"]).await?;
        git(&["--work-tree=.", "commit", "-q", "-m", "Import the project"]).await?;
        let kept = under.join(&sha256(&git(&["rev-parse", "HEAD"]).await?)[..16]);
        match std::fs::rename(draft.path(), &kept) {
            Err(error) if !kept.exists() => Err(error),
            _ => Ok(kept),
        }
    };
    making.await.map_err(|error| Failure::io(format_args!("commit {}", folder.display()), error))
}

async fn run_git(
    git_dir: &Path,
    folder: &Path,
    args: &[&str],
    env: &BTreeMap<String, String>,
) -> std::io::Result<Vec<u8>> {
    let mut git = tokio::process::Command::new("git");
    git.current_dir(folder).args(args).env_clear().envs(env.get_key_value("PATH"));
    for role in ["AUTHOR", "COMMITTER"] {
        let facts = [("NAME", "runner"), ("EMAIL", "runner@localhost"), ("DATE", "2026-01-01T00:00:00Z")];
        git.envs(facts.map(|(what, value)| (format!("GIT_{role}_{what}"), value)));
    }
    let output = git.env("GIT_DIR", git_dir).env("GIT_CONFIG_NOSYSTEM", "1").output().await?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => {
            Err(std::io::Error::other(String::from_utf8_lossy(&[output.stderr, output.stdout].concat())))
        }
    }
}
