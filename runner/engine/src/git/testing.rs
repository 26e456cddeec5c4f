//! Real repositories for tests.

use runner_record::CommitId;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Repo, Source};

/// A user's clone, in `repo` under a temporary folder.
pub struct Fixture(pub TempDir);

impl Fixture {
    /// With one commit of these files.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let fixture = Self(tempfile::tempdir().unwrap());
        git(fixture.0.path(), &["init", "--quiet", "--initial-branch=main", "repo"]);
        fixture.commit(files);
        fixture
    }

    pub fn root(&self) -> PathBuf {
        self.beside("repo")
    }

    pub fn beside(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn git(&self, args: &[&str]) -> String {
        git(&self.root(), args)
    }

    pub fn commit(&self, files: &[(&str, &str)]) -> CommitId {
        files.iter().for_each(|(name, text)| write(&self.root(), name, text));
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", "Change"]);
        CommitId::new(self.git(&["rev-parse", "HEAD"]))
    }

    pub async fn repo(&self) -> Repo {
        self.repo_at(&self.root()).await
    }

    pub async fn repo_at(&self, path: &Path) -> Repo {
        Repo::obtain(&Source::Path(path.to_owned()), &self.beside("scratch"), &env()).await.unwrap()
    }
}

pub fn env() -> BTreeMap<String, String> {
    BTreeMap::from([("PATH".to_owned(), std::env::var("PATH").unwrap())])
}

pub fn write(root: &Path, name: impl AsRef<OsStr>, bytes: impl AsRef<[u8]>) {
    let path = root.join(name.as_ref());
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, bytes).unwrap();
}

pub fn git(dir: &Path, args: &[&str]) -> String {
    let settings = [
        "user.name=Test",
        "user.email=test@example.com",
        "protocol.file.allow=always",
        "maintenance.auto=false",
    ];
    let mut git = Command::new("git");
    git.env_clear().envs(env()).env("GIT_CONFIG_NOSYSTEM", "1").current_dir(dir);
    let output = git.args(settings.iter().flat_map(|setting| ["-c", setting])).args(args).output().unwrap();
    assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}
