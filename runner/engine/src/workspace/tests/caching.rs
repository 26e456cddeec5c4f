//! What later and concurrent runs may take from the cache.

use super::*;

/// Leaves a line for each time that it ran on the same snapshot.
const COUNTING: &str = "cat a >>~/runs";

async fn installs(rig: &Rig) -> String {
    let workspace = rig.set_up().await;
    seen_at(&workspace, &workspace.start().tree, "cat ~/runs").await
}

fn cache(rig: &Rig) -> Cache {
    Cache::new(rig.settings.cache_dir.clone().unwrap(), None)
}

#[tokio::test]
async fn eight_runs_at_once_install_once() {
    let rig = Rig::new(Backend::Native, &[("a", "1\n")], Some(COUNTING));
    assert_eq!(futures_util::future::join_all((0..8).map(|_| installs(&rig))).await, ["1\n"; 8]);
    assert_eq!(rig.sandboxes_for("set-up"), 1);
}

#[tokio::test]
async fn a_later_commit_starts_warm_and_an_earlier_one_never_sees_the_future() {
    for backend in backends() {
        let rig = Rig::new(backend, &[("src/a", "1\n")], Some("cd src; cat a >>~/runs"));
        let first = rig.fixture.git(&["rev-parse", "HEAD"]);
        rig.fixture.commit(&[("src/a", "2\n")]);
        assert_eq!(installs(&rig).await, "2\n");
        let third = rig.fixture.commit(&[("unread", "3\n")]);
        let workspace = rig.set_up().await;
        let look = "cat ~/runs; git status --porcelain; git rev-parse HEAD";
        assert_eq!(seen_at(&workspace, &workspace.start().tree, look).await, format!("2\n2\n{third}\n"));
        // What was made from a file must not outlive it.
        rig.fixture.commit(&[("src/a", "4\n")]);
        assert_eq!(installs(&rig).await, "4\n");
        rig.fixture.git(&["checkout", &first]);
        assert_eq!(installs(&rig).await, "1\n");
    }
}

#[tokio::test]
async fn uncommitted_work_uses_its_commits_set_up_unless_it_touches_a_manifest() {
    let rig = Rig::new(Backend::Native, &[("a", "1\n"), ("b", "1\n")], Some(COUNTING));
    installs(&rig).await;
    write(&rig.fixture.root(), "b", "2\n");
    let workspace = rig.set_up().await;
    assert_eq!(seen_at(&workspace, &workspace.start().tree, "cat b").await, "2\n");
    assert_eq!(rig.sandboxes_for("set-up"), 1);
    write(&rig.fixture.root(), "a", "2\n");
    assert_eq!(installs(&rig).await, "2\n");
}

#[tokio::test]
async fn repositories_share_nothing_even_at_the_same_commit() {
    let (one, mut other) =
        (Rig::new(Backend::Native, &[("a", "1\n")], Some(COUNTING)), Rig::new(Backend::Native, &[], None));
    other.fixture.git(&["fetch", one.fixture.root().to_str().unwrap()]);
    other.fixture.git(&["reset", "--hard", "FETCH_HEAD"]);
    other.settings = one.settings.clone();
    one.set_up().await;
    assert!(!other.run().await.1.cached);
    assert!(one.run().await.1.cached);
}

#[tokio::test]
async fn a_failed_set_up_is_reported_and_never_cached() {
    let rig = Rig::new(Backend::Native, &[("a", "")], Some("touch ~/half; echo broken; exit 3"));
    let (workspace, state) = rig.run().await;
    let failure = state.failure.unwrap();
    assert_eq!((state.installed, failure.exit_code, failure.output.as_data()), (false, 3, "broken\n"));
    seen_at(&workspace, &workspace.start().tree, "test -e ~/half").await;
    assert!(cache(&rig).setups().is_empty());
}

#[tokio::test]
async fn the_cap_evicts_the_oldest_and_nothing_removes_a_snapshot_in_use() {
    let mut rig = Rig::new(
        Backend::Native,
        &[("a", "1\n")],
        Some("head -c 1000000 /dev/urandom >~/big; cat a >~/runs"),
    );
    rig.settings.cache_size = Some(Size::from_bytes(2_800_000));
    let mut commits = Vec::new();
    for text in ["2\n", "3\n", "4\n"] {
        commits.insert(0, rig.fixture.commit(&[("a", text)]));
        rig.set_up().await;
    }
    assert_eq!(cache(&rig).setups().into_iter().map(|setup| setup.commit).collect::<Vec<_>>(), commits[..2]);

    let workspace = rig.set_up().await;
    let cleared = cache(&rig).clear().unwrap();
    assert_eq!((cleared.setups, cleared.in_use), (1, 1));
    assert_eq!(seen_at(&workspace, &workspace.start().tree, "cat ~/runs").await, "4\n");
}

#[tokio::test]
async fn a_recipe_is_kept_only_when_its_replay_runs_tests() {
    let mut rig = Rig::new(Backend::Native, &[("a", "")], None);
    // It fails with the files gone, and that must not count for the test command.
    rig.settings.commands.build = Some("cat a".into());
    let mut workspace = rig.set_up().await;
    let test = r"cat a ~/tool && printf 'TAP version 13\n1..1\nok 1 - a\n'";
    for (setup, test, complaint) in [
        ("false", test, "set-up command failed"),
        ("true", test, "no sign of running"),
        ("true", "true", "files deleted"),
        ("true", "echo 1..1; echo ok 1", "files deleted"),
    ] {
        let why = try_recipe(&mut workspace, setup, test, Side::Base).await.unwrap().unwrap_err();
        assert!(why.as_data().contains(complaint), "{why:?}");
        assert!(!workspace.plan().has_tests());
    }
    try_recipe(&mut workspace, "touch ~/tool", test, Side::Base).await.unwrap().unwrap();

    let (later, state) = rig.run().await;
    assert!(state.cached);
    assert_eq!(tested(&later, &later.start().tree).await.run.tests.unwrap().passed, 1);
}

#[tokio::test]
async fn the_base_s_results_serve_the_next_run_and_the_head_s_never_do() {
    let mut rig = Rig::new(Backend::Native, &[("a", "")], Some("touch ~/tool"));
    rig.settings.commands.test = Some("cat a".into());
    for (side, sandboxes) in [(Side::Base, 1), (Side::Base, 1), (Side::Head, 2)] {
        let workspace = rig.set_up().await;
        workspace.checks().run_job(&workspace.start().tree, &workspace.plan().jobs[0], side).await.unwrap();
        assert_eq!(rig.sandboxes_for("the project's checks"), sandboxes);
    }
}

#[tokio::test]
async fn an_image_is_asked_for_its_toolchains_once_and_the_host_each_time() {
    for backend in backends() {
        let rig = Rig::new(backend, &[("test_a.py", "import unittest\n")], None);
        let [(_, first), (_, second)] = [rig.run().await, rig.run().await];
        assert!(second.cached && first.versions.contains_key("python"));
        assert_eq!(rig.sandboxes_for("toolchains"), if backend.uses_image() { 1 } else { 2 });
    }
}

#[tokio::test]
async fn a_file_with_two_names_counts_once_toward_the_cap() {
    let rig =
        Rig::new(Backend::Native, &[("a", "")], Some("head -c 4M /dev/urandom >~/big; ln ~/big ~/same"));
    rig.set_up().await;
    assert_eq!(cache(&rig).setups()[0].bytes >> 20, 4);
}
