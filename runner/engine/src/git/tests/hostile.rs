//! A repository can make the host run nothing, and a sandbox learns nothing that it should not.

use runner_record::{CommitId, TreeId};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::*;

#[tokio::test]
async fn nothing_that_a_repository_configures_is_run() {
    let fixture = Fixture::new(&[(".gitattributes", "* filter=evil diff=evil merge=evil\n"), ("a", "1\n")]);
    let (canary, program) = (fixture.beside("canary"), fixture.beside("evil"));
    let script = format!("#!/bin/sh\ntouch {}\n", canary.display());
    let hooks = ["reference-transaction", "post-index-change", "post-checkout", "pre-push"];
    for path in hooks.map(|hook| fixture.root().join(".git/hooks").join(hook)).iter().chain([&program]) {
        write(&fixture.root(), path, &script);
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let keys = "core.fsmonitor core.pager core.sshCommand core.alternateRefsCommand diff.external gpg.program \
                diff.evil.textconv merge.evil.driver filter.evil.clean filter.evil.smudge filter.evil.process";
    for key in keys.split_whitespace() {
        fixture.git(&["config", key, program.to_str().unwrap()]);
    }
    fixture.git(&["config", "filter.evil.required", "true"]);
    write(&fixture.root(), "a", "2\n");

    let repo = fixture.repo().await;
    assert!(inspect(&fixture.root(), &env()).await.unwrap().dirty);
    let now = repo.with_uncommitted().await.unwrap();
    assert!(repo.patch(&repo.head().tree, &now.tree).await.unwrap().ends_with(b"-1\n+2\n"));
    repo.work_tree_files().await.unwrap();
    checked_out(&fixture, &repo).await;
    repo.create_branch_in(&fixture.root(), &fix(&repo, "x").await.commit, "fixed").await.unwrap();
    assert!(!canary.exists());

    std::process::Command::new("git").arg("status").current_dir(fixture.root()).output().unwrap();
    assert!(canary.exists(), "plain git should have sprung the trap");
}

#[tokio::test]
async fn the_users_repository_is_not_even_touched() {
    let fixture = Fixture::new(&[("a", "1\n")]);
    fixture.commit(&[("a", "2\n")]);
    let state = || {
        let entries = walkdir::WalkDir::new(fixture.root()).sort_by_file_name().into_iter().flatten();
        let stamp = |about: std::fs::Metadata| (about.ctime(), about.ctime_nsec());
        entries.map(|entry| (stamp(entry.metadata().unwrap()), entry.into_path())).collect::<Vec<_>>()
    };
    let before = state();
    let repo = fixture.repo().await;
    inspect(&fixture.root(), &env()).await.unwrap();
    // Every object of this tree exists there already.
    let reverted = repo.tree_with(&repo.head().tree, &set([("a", file("1\n"))])).await.unwrap();
    assert_eq!(reverted, repo.resolve("HEAD~1").await.unwrap().tree);
    let patch = repo.patch(&repo.head().tree, &reverted).await.unwrap();
    assert_eq!(repo.apply_patch(&repo.head().tree, &patch).await.unwrap(), reverted);
    repo.write_bundle(&repo.head().commit, &fix(&repo, "x").await.commit, &fixture.beside("bundle"))
        .await
        .unwrap();
    checked_out(&fixture, &repo).await;
    assert_eq!(state(), before);
}

#[tokio::test]
async fn a_sandbox_gets_ancestors_and_their_tags_and_nothing_later() {
    let fixture = Fixture::new(&[("a", "1\n")]);
    fixture.git(&["tag", "--annotate", "v1.0", "--message", "One"]);
    let start = fixture.commit(&[("a", "2\n")]);
    fixture.commit(&[("a", "the answer\n")]);
    fixture.git(&["tag", "v2.0"]);
    fixture.git(&["remote", "add", "origin", "https://token@git.example.com/a.git"]);
    fixture.git(&["gc", "--quiet"]);

    let inside = checked_out(&fixture, &fixture.repo().await.at(&start).await.unwrap()).await;
    let all = git(&inside, &["cat-file", "--batch-all-objects", "--batch-check=%(objectname)"]);
    let reachable = fixture.git(&["rev-list", "--objects", "--no-object-names", &start, "v1.0"]);
    let mut reachable: Vec<_> = reachable.lines().collect();
    reachable.sort_unstable();
    assert_eq!(all.lines().collect::<Vec<_>>(), reachable);
    assert_eq!(git(&inside, &["tag"]), "v1.0");
    assert_eq!(git(&inside, &["remote"]), "");
    assert!(git(&inside, &["describe"]).starts_with("v1.0-1-g"));
    assert_eq!(git(&inside, &["status", "--porcelain"]), "");
    git(&inside, &["fsck", "--strict"]);
    git(&inside, &["commit", "--allow-empty", "--message", "Mine"]);
}

#[tokio::test]
async fn attributes_cannot_hide_a_change_from_the_diff() {
    let fixture = Fixture::new(&[(".gitattributes", "* -diff\n")]);
    let repo = fixture.repo().await;
    let patch = repo.patch(&repo.head().tree, &fix(&repo, "visible\n").await.tree).await.unwrap();
    assert!(patch.ends_with(b"+visible\n"));
}

#[tokio::test]
async fn a_patch_cannot_add_a_submodule_or_write_into_git() {
    let fixture = Fixture::new(&[("a", "1\n")]);
    let repo = fixture.repo().await;
    let Revision { commit, tree } = repo.head();
    let new = |path: &str, mode: &str, line: &str| {
        format!(
            "diff --git a/{path} b/{path}\nnew file mode {mode}\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n"
        )
    };
    let link = new("sub", "160000", &format!("Subproject commit {commit}"));
    assert_eq!(repo.apply_patch(&tree, link.as_bytes()).await.unwrap(), tree);
    for path in [".git/hooks/x", "../x"] {
        assert_eq!(code(repo.apply_patch(&tree, new(path, "100755", "x").as_bytes()).await), "bad_patch");
    }
    assert_eq!(code(repo.patch(&TreeId::new("--output=x"), &tree).await), "bad_revision");
}

#[tokio::test]
async fn a_relative_folder_on_the_path_never_finds_the_repositorys_own_git() {
    let fixture = Fixture::new(&[("git", "#!/bin/sh\ntouch canary\n")]);
    std::fs::set_permissions(fixture.root().join("git"), PermissionsExt::from_mode(0o755)).unwrap();
    let env = BTreeMap::from([("PATH".to_owned(), format!(".::{}", env()["PATH"]))]);
    inspect(&fixture.root(), &env).await.unwrap();
    assert!(!fixture.root().join("canary").exists());
}

/// Serves a folder by git's plain protocol. What lies under `/private` needs a login, whichever it is.
fn serve(folder: PathBuf) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else { continue };
            let is_known = head.iter().any(|line| line.starts_with("Authorization:"));
            let (status, body) = match std::fs::read(folder.join(&path[1..])) {
                _ if path.starts_with("/private") && !is_known => {
                    ("401 No\r\nWWW-Authenticate: Basic", Vec::new())
                }
                Ok(body) => ("200 OK", body),
                Err(_) if path.starts_with("/acme/moved/") => {
                    ("302 Moved\r\nLocation: /payroll/lib/info/refs?service=git-upload-pack", Vec::new())
                }
                Err(_) => ("404 No", Vec::new()),
            };
            let head =
                format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = client.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    url
}

#[tokio::test]
async fn a_submodule_never_borrows_the_operators_logins() {
    let (fixture, library) = (Fixture::new(&[]), Fixture::new(&[("lib", "code")]));
    let commit = library.git(&["rev-parse", "HEAD"]);
    let publish = |source: &Fixture, name: &str| {
        let served = fixture.beside("served").join(name);
        source.git(&["clone", "--bare", ".", served.to_str().unwrap()]);
        git(&served, &["update-server-info"]);
    };
    for name in ["public", "private"] {
        publish(&library, name);
        fixture.git(&["config", "-f", ".gitmodules", &format!("submodule.{name}.path"), name]);
        fixture.git(&[
            "config",
            "-f",
            ".gitmodules",
            &format!("submodule.{name}.url"),
            &format!("../{name}"),
        ]);
        fixture.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},{name}")]);
    }
    fixture.git(&["add", ".gitmodules"]);
    fixture.git(&["commit", "--message", "Submodules"]);
    publish(&fixture, "app");
    let server = serve(fixture.beside("served"));

    for (name, login) in [
        (".gitconfig", "[credential]\nhelper = \"!f() { echo username=me; echo password=secret; }; f\"\n"),
        (".gitconfig", "[http]\nextraHeader = Authorization: Bearer secret\n"),
        (".netrc", "machine 127.0.0.1 login me password secret\n"),
    ] {
        let home = tempfile::tempdir().unwrap();
        write(home.path(), name, login);
        let mut env = env();
        env.insert("HOME".into(), home.path().display().to_string());
        let clone = async |name: &str| {
            let source = Source::Url { url: format!("{server}/{name}"), branch: None, auth: None };
            Repo::obtain(&source, &fixture.beside("scratch"), &env).await.unwrap()
        };
        assert_eq!(clone("private").await.head().commit, CommitId::new(&commit), "the operator can read it");
        let repo = clone("app").await;
        let folder = repo.scratch().unwrap();
        assert_eq!(repo.check_out(&repo.head(), folder.path()).await.unwrap(), ["private"], "{login}");
        assert!(folder.path().join("public/lib").exists());
    }
}

#[tokio::test]
async fn a_submodule_reaches_no_other_owners_repository_on_a_private_server() {
    let (fixture, library) = (Fixture::new(&[]), Fixture::new(&[("lib", "code")]));
    let commit = library.git(&["rev-parse", "HEAD"]);
    for (name, url) in [("own", "../lib"), ("other", "../../payroll/lib"), ("redirected", "../moved")] {
        for (key, value) in [("path", name), ("url", url)] {
            fixture.git(&["config", "-f", ".gitmodules", &format!("submodule.{name}.{key}"), value]);
        }
        fixture.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},{name}")]);
    }
    fixture.git(&["add", ".gitmodules"]);
    fixture.git(&["commit", "--message", "Submodules"]);
    for (source, name) in [(&library, "acme/lib"), (&library, "payroll/lib"), (&fixture, "acme/app")] {
        let served = fixture.beside("served").join(name);
        source.git(&["clone", "--bare", ".", served.to_str().unwrap()]);
        git(&served, &["update-server-info"]);
    }
    let server = serve(fixture.beside("served"));
    let clone = async |name: &str| {
        let source = Source::Url { url: format!("{server}/{name}"), branch: None, auth: None };
        Repo::obtain(&source, &fixture.beside("scratch"), &env()).await.unwrap()
    };
    assert_eq!(
        clone("acme/moved").await.head().commit,
        CommitId::new(&commit),
        "the operator's own URL may redirect"
    );
    let repo = clone("acme/app").await;
    let folder = repo.scratch().unwrap();
    assert_eq!(repo.check_out(&repo.head(), folder.path()).await.unwrap(), ["other", "redirected"]);
    assert!(folder.path().join("own/lib").exists());
}

#[tokio::test]
async fn a_kept_history_serves_only_the_commit_and_tags_that_it_was_made_from() {
    let fixture = Fixture::new(&[("a", "1\n")]);
    let first = fixture.git(&["rev-parse", "HEAD"]);
    let later = fixture.commit(&[("a", "the answer\n")]);
    let kept = fixture.beside("histories");
    // Gives the tags, the objects, and the pack's inode, which only a history that was used again shares.
    let look = async |commit: &CommitId, name: &str, max_bytes| {
        let repo = fixture.repo().await.keeping(Some(Histories { dir: kept.clone(), max_bytes }));
        let (repo, inside) = (repo.at(commit).await.unwrap(), fixture.beside(name));
        std::fs::create_dir(&inside).unwrap();
        repo.check_out(&repo.head(), &inside).await.unwrap();
        git(&inside, &["fsck", "--strict"]);
        let packs = std::fs::read_dir(inside.join(".git/objects/pack")).unwrap().flatten();
        let inode = packs.map(|file| std::os::unix::fs::DirEntryExt::ino(&file)).min();
        (git(&inside, &["tag"]), git(&inside, &["cat-file", "--batch-all-objects", "--batch-check"]), inode)
    };
    let made = look(&later, "made", u64::MAX).await;
    assert_eq!(look(&later, "again", u64::MAX).await, made);
    assert!(
        made.1.contains(later.as_str())
            && !look(&CommitId::new(&first), "earlier", u64::MAX).await.1.contains(later.as_str())
    );

    fixture.git(&["tag", "v1", &first]);
    assert_eq!(look(&CommitId::new(&first), "tagged", u64::MAX).await.0, "v1");
    let entries: Vec<_> = std::fs::read_dir(&kept).unwrap().flatten().collect();
    assert_eq!(entries.len(), 1);
    std::fs::remove_dir_all(entries[0].path().join("objects")).unwrap();
    assert_eq!(look(&CommitId::new(&first), "half removed", 1).await.0, "v1");
    assert_eq!(std::fs::read_dir(&kept).unwrap().count(), 0, "it is past the cap");
}

#[tokio::test]
async fn a_small_repository_that_expands_hugely_is_refused_before_it_is_written() {
    for (leaf, levels, name) in [("mebibyte", 15, "x".to_owned()), ("empty", 17, "x".repeat(200))] {
        let fixture = Fixture::new(&[("mebibyte/file", &"0".repeat(1 << 20))]);
        let store = |bytes: &[u8]| {
            write(fixture.0.path(), "object", bytes);
            fixture.git(&["hash-object", "-w", "-t", "tree", "../object"])
        };
        let mut tree =
            if leaf == "empty" { store(b"") } else { fixture.git(&["rev-parse", "HEAD:mebibyte"]) };
        for _ in 0..levels {
            let id: Vec<_> =
                (0..20).map(|at| u8::from_str_radix(&tree[2 * at..][..2], 16).unwrap()).collect();
            tree = store(
                &["a", "b"].map(|side| [format!("40000 {name}{side}\0").as_bytes(), &id].concat()).concat(),
            );
        }
        fixture.git(&["update-ref", "HEAD", &fixture.git(&["commit-tree", &tree, "-m", "Doubling"])]);
        let source =
            Source::Url { url: format!("file://{}", fixture.root().display()), branch: None, auth: None };
        let repo = Repo::obtain(&source, &fixture.beside("scratch"), &env()).await.unwrap();
        assert_eq!(code(repo.entries(&TreeId::new(&tree)).await), "too_large");
        // Only the tree with no files is checked out, so that a lost limit fills no disk.
        if leaf == "empty" {
            let folder = repo.scratch().unwrap();
            assert_eq!(code(repo.check_out(&repo.head(), folder.path()).await), "too_large");
            assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
        }
    }
}
