//! Clones, pushes, branches and signed commits.

use super::*;
use runner_record::CommitId;

#[tokio::test]
async fn a_clone_starts_at_the_named_branch_and_fetches_other_commits_on_demand() {
    let fixture = Fixture::new(&[("a", "1\n")]);
    fixture.git(&["tag", "v1"]);
    fixture.git(&["branch", "release/2+x"]);
    let later = fixture.commit(&[("a", "2\n")]);
    let url = format!("file://{}", fixture.root().display());
    let source = Source::Url { url, branch: Some("release/2+x".into()), auth: None };
    let repo = Repo::obtain(&source, &fixture.beside("scratch"), &env()).await.unwrap();
    assert_eq!(repo.head().commit, CommitId::new(fixture.git(&["rev-parse", "v1"])));
    assert_eq!(git(&checked_out(&fixture, &repo).await, &["describe", "--tags"]), "v1");
    assert_eq!(repo.at(&later).await.unwrap().head().commit, later);
    assert_eq!(repo.merge_base(&later, &repo.head().commit).await.unwrap(), repo.head());
}

#[tokio::test]
async fn a_push_never_overwrites() {
    let fixture = Fixture::new(&[("a", "1\n")]);
    git(fixture.0.path(), &["init", "--bare", "fork.git"]);
    let (repo, url) = (fixture.repo().await, fixture.beside("fork.git").display().to_string());
    let (first, second) = (fix(&repo, "1").await, fix(&repo, "2").await);
    assert_eq!(repo.fetch_branch(&url, "fix", None).await.unwrap(), None);
    repo.push(&url, &first.commit, "fix", None).await.unwrap();
    assert_eq!(code(repo.push(&url, &second.commit, "fix", None).await), "push_not_fast_forward");
    assert_eq!(repo.fetch_branch(&url, "fix", None).await.unwrap(), Some(first));
}

#[tokio::test]
async fn a_new_branch_is_whole_and_an_old_one_is_never_moved() {
    let fixture = Fixture::new(&[("a", "1\n")]);
    let repo = fixture.repo().await;
    let head = fix(&repo, "1").await;
    repo.create_branch_in(&fixture.root(), &head.commit, "runner/fix").await.unwrap();
    assert_eq!(code(repo.create_branch_in(&fixture.root(), &head.commit, "main").await), "branch_exists");
    drop(repo);
    assert_eq!(fixture.git(&["show", "runner/fix:fix"]), "1");
    assert_eq!(fixture.git(&["status", "--porcelain", "--branch"]), "## main");
    fixture.git(&["fsck", "--strict"]);
}

#[tokio::test]
async fn a_commit_carries_its_trailers_and_a_signature_that_verifies() {
    let fixture = Fixture::new(&[("a", "1\n")]);
    let key = fixture.beside("key");
    let keygen = std::process::Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-f"])
        .arg(&key)
        .status();
    if keygen.is_err() {
        return runner_fakes::skip("signing, since ssh-keygen is not installed");
    }
    let identity = Identity {
        signing: Some(Signing { key: Some(key.display().to_string()), format: Some("ssh".into()) }),
        trailers: vec!["Signed-off-by: Me <me@example.com>".into()],
        ..Identity::new("Me", "me@example.com")
    };
    let repo = fixture.repo().await;
    let Revision { commit: base, tree } = repo.head();
    let head = repo.commit(&base, &tree, "Subject\n\nBody", &identity).await.unwrap();
    assert_eq!(
        repo.commits(&base, &head.commit).await.unwrap()[0].1.as_data().lines().next(),
        Some("Subject")
    );
    let messages = repo.messages(&base, &head.commit).await.unwrap();
    assert_eq!(messages[0].as_data(), "Subject\n\nBody\n\nSigned-off-by: Me <me@example.com>");

    repo.create_branch_in(&fixture.root(), &head.commit, "signed").await.unwrap();
    let public = std::fs::read_to_string(key.with_extension("pub")).unwrap();
    write(fixture.0.path(), "signers", format!("me@example.com {public}"));
    fixture.git(&["-c", "gpg.ssh.allowedSignersFile=../signers", "verify-commit", "signed"]);
}
