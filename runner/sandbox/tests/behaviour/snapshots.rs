use runner_sandbox::{Change, ChangeSet, RepoPath, Snapshot};

use crate::rig::{Rig, Shorthand, skip};

const SET_UP: &str = "mkdir -p lib/locked ~/.cache; echo work >lib/file; echo home >~/.cache/file; echo no >/tmp/file
    ln lib/file lib/twin; ln -s file lib/link; touch -d '2001-01-01 00:00:00.5' lib/file; touch lib/locked/a; chmod 555 lib/locked";
const DESCRIBE: &str =
    "cat lib/link ~/.cache/file; stat -c '%h %y' lib/file; stat -c %a lib/locked; test ! -e /tmp/file";
const DESCRIPTION: &str = "work\nhome\n2 2001-01-01 00:00:00.500000000 +0000\n555";

/// Native twice: with overlayfs where the kernel allows, and with the copy that stands in for it.
fn rigs() -> impl Iterator<Item = Rig> {
    let mut copying = Rig::native();
    copying.settings.host_env.insert("RUNNER_SNAPSHOTS".into(), "copy".into());
    Rig::each().chain([copying])
}

#[tokio::test]
async fn each_sandbox_starts_from_the_snapshot_and_none_can_write_to_it() {
    for rig in rigs() {
        let mut sandbox = rig.start().await;
        sandbox.ok(SET_UP).await;
        drop(sandbox.snapshot(&rig.path("cache/first")).await.unwrap());
        let first = Snapshot::open(&rig.path("cache/first")).unwrap();

        let mut vandal = rig.start_from(&first).await;
        assert_eq!(vandal.ok(DESCRIBE).await, DESCRIPTION);
        vandal
            .ok("echo bad >lib/file; chmod -R u+w lib; rm -r lib ~/.cache; mkdir lib; echo later >lib/new")
            .await;
        let second = vandal.snapshot(&rig.path("cache/second")).await.unwrap();

        let (mut old, mut new) = (rig.start_from(&first).await, rig.start_from(&second).await);
        assert_eq!(old.ok(DESCRIBE).await, DESCRIPTION);
        assert_eq!(new.ok("ls lib; test ! -e ~/.cache; touch lib/more").await, "new");
        tokio::join!(old.close(), new.close());
        assert_eq!(std::fs::read_dir(rig.path("cache")).unwrap().count(), 2);
    }
}

#[tokio::test]
async fn the_first_snapshot_wins_and_stays_while_it_is_used() {
    for rig in Rig::each() {
        let (dir, mut snapshots) = (rig.path("cache/key"), Vec::new());
        for text in ["first", "second"] {
            let mut sandbox = rig.start().await;
            sandbox.ok(&format!("echo {text} >file")).await;
            snapshots.push(sandbox.snapshot(&dir).await.unwrap());
        }
        let mut sandbox = rig.start_from(&snapshots[1]).await;
        drop(snapshots);
        assert!(!Snapshot::remove(&dir).unwrap());
        assert_eq!(sandbox.ok("cat file").await, "first");
        sandbox.close().await;
        crate::rig::eventually("it can be removed", async || Snapshot::remove(&dir).unwrap()).await;
        assert!(Snapshot::open(&dir).is_none() && !dir.exists());
    }
}

fn replacing(path: &str, text: &str) -> ChangeSet {
    ChangeSet([(RepoPath::new(path).unwrap(), Change::File { bytes: text.into(), executable: false })].into())
}

#[tokio::test]
async fn python_never_runs_stale_bytecode() {
    const RUN: &str = "python3 -c 'import module; print(module.value)'; test -d __pycache__";
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        // Dated ahead, so that no slowness of this test can put an edit in a later second by itself.
        sandbox.ok(&format!("echo 'value = 1' >module.py; touch -d '1 hour' module.py; {RUN}")).await;
        let mut sandbox = rig.start_from(&sandbox.snapshot(&rig.path("snapshot")).await.unwrap()).await;
        let second = async |sandbox: &mut runner_sandbox::Sandbox| {
            sandbox.ok("stat -c %Y module.py").await.parse::<u64>().unwrap()
        };
        let built = second(&mut sandbox).await;
        sandbox.apply(&replacing("module.py", "value = 2\n")).await.unwrap();
        assert_eq!(sandbox.ok(RUN).await, "2");
        sandbox.edit_file("module.py", "2", "3").await.unwrap().unwrap();
        assert_eq!(sandbox.ok(RUN).await, "3");
        assert_eq!(second(&mut sandbox).await, built + 2);
        sandbox.close().await;
    }
}

#[tokio::test]
async fn cargo_finds_its_cache_warm_and_never_stale() {
    let rig = Rig::native();
    let mut sandbox = rig.start().await;
    if !sandbox.has("cargo").await {
        return skip("cargo in a sandbox, since it is not on PATH");
    }
    sandbox.ok("cargo init -q --lib --name a; echo >src/lib.rs; touch -d 2001-01-01 src/lib.rs; cargo check -q --offline").await;
    let mut sandbox = rig.start_from(&sandbox.snapshot(&rig.path("snapshot")).await.unwrap()).await;
    assert!(sandbox.ok("cargo check -v --offline").await.contains("Fresh a"));
    sandbox.apply(&replacing("src/lib.rs", "broken")).await.unwrap();
    assert_eq!(sandbox.sh("cargo check -q --offline").await.exit_code, 101);
    sandbox.close().await;
}
