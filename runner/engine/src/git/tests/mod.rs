mod hostile;
mod shapes;
mod transfer;
mod trees;

use std::path::PathBuf;

use runner_sandbox::{Change, ChangeSet, RepoPath};

use super::testing::{Fixture, env, git, write};
use super::*;

fn file(bytes: impl AsRef<[u8]>) -> Change {
    Change::File { bytes: bytes.as_ref().to_vec(), executable: false }
}

fn set<P: AsRef<[u8]>>(changes: impl IntoIterator<Item = (P, Change)>) -> ChangeSet {
    ChangeSet(
        changes.into_iter().map(|(path, change)| (RepoPath::new(path.as_ref()).unwrap(), change)).collect(),
    )
}

/// A commit on the head that writes one file.
async fn fix(repo: &Repo, text: &str) -> Revision {
    let tree = repo.tree_with(&repo.head().tree, &set([("fix", file(text))])).await.unwrap();
    repo.commit(&repo.head().commit, &tree, "Fix it", &Identity::default()).await.unwrap()
}

/// What a sandbox would be given.
async fn checked_out(fixture: &Fixture, repo: &Repo) -> PathBuf {
    let folder = tempfile::tempdir_in(fixture.0.path()).unwrap().keep();
    repo.check_out(&repo.head(), &folder).await.unwrap();
    folder
}

fn code<T>(result: Result<T, Failure>) -> String {
    result.err().expect("it should have failed").code.to_string()
}
