use runner_sandbox::{Change, ChangeKind, ChangeSet, RepoPath, Sandbox};

use crate::rig::{Rig, Shorthand};

const LISTING: &str = r"find . -type l -printf '%p -> %l\0' -o -type f -printf '%p %m ' -exec od -c {} \; -printf '\0' | sort -z";

async fn recent(sandbox: &mut Sandbox) -> Vec<RepoPath> {
    sandbox.recent_changes().await.unwrap().into_iter().map(|changed| changed.path).collect()
}

async fn collect(sandbox: &mut Sandbox) -> ChangeSet {
    let paths: Vec<_> =
        sandbox.changed_paths().await.unwrap().into_iter().map(|changed| changed.path).collect();
    sandbox.read_changes(&paths).await.unwrap()
}

#[tokio::test]
async fn only_files_and_links_outside_git_come_out() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        sandbox.ok("mkdir .git folder; echo 1 | tee same gone sly mode folder/passwd piped").await;
        sandbox.mark().await.unwrap();
        sandbox
            .ok(r"
            cp -p sly /tmp/then; echo 2 >sly; touch -r /tmp/then sly
            chmod +x mode; rm -r gone piped folder; mkfifo piped fifo; ln -s /etc folder
            mkdir -p .git/hooks sub/.git .GIT locked; touch .git/hooks/post-commit sub/.git/config .GIT/x
            echo hidden >locked/$'caf\351'; chmod 0 locked/* locked")
            .await;

        let changed = sandbox.changed_paths().await.unwrap();
        let kind = |path: &str| changed.iter().find(|changed| changed.path.lossy() == path).unwrap().kind;
        assert_eq!(
            ["folder", "gone", "sly"].map(kind),
            [ChangeKind::Added, ChangeKind::Deleted, ChangeKind::Modified]
        );
        let file = |text: &str, executable| Change::File { bytes: text.into(), executable };
        let expected = [
            (&b"folder"[..], Change::Link(b"/etc".to_vec())),
            (b"folder/passwd", Change::Deleted),
            (b"gone", Change::Deleted),
            (b"locked/caf\xe9", file("hidden\n", false)),
            (b"mode", file("1\n", true)),
            (b"piped", Change::Deleted),
            (b"sly", file("2\n", false)),
        ];
        assert_eq!(
            collect(&mut sandbox).await,
            ChangeSet(expected.map(|(path, change)| (RepoPath::new(path).unwrap(), change)).into())
        );
        sandbox.close().await;
    }
}

#[tokio::test]
async fn applying_a_change_writes_through_no_link() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        sandbox.ok("echo kept >/tmp/target; ln -s /tmp folder; ln -s /tmp/target file").await;
        let new = || Change::File { bytes: b"new\n".to_vec(), executable: false };
        let changes = ["folder/target", "file"].map(|path| (RepoPath::new(path).unwrap(), new()));
        sandbox.apply(&ChangeSet(changes.into())).await.unwrap();
        assert_eq!(sandbox.ok("cat /tmp/target folder/target file").await, "kept\nnew\nnew");
        sandbox.close().await;
    }
}

/// Shell commands that each may fail, on few enough names that they often meet.
fn random_edits(random: &mut fastrand::Rng) -> String {
    const NAMES: [&str; 4] = ["a", "'b c'", r"$'\351'", "$'d\\n'"];
    let mut script = String::new();
    for _ in 0..15 {
        let mut path = || {
            (0..random.usize(1..=3)).map(|_| NAMES[random.usize(..NAMES.len())]).collect::<Vec<_>>().join("/")
        };
        let (path, other) = (path(), path());
        script += &match random.u8(..8) {
            0..=2 => format!(r"mkdir -p {path}; rmdir {path}; printf '{}\r\n\0' >{path}", random.u8(..3)),
            3 => format!("rm -rf {path}"),
            4 => format!("rm -rf {path}; ln -s {other} {path}"),
            5 => format!("[ -f {path} ] && chmod {} {path}", ["+x", "-x"][random.usize(..2)]),
            6 => format!("mv {path} {other}"),
            _ => format!("ln {path} {other}"),
        };
        script.push('\n');
    }
    script
}

#[tokio::test]
async fn a_change_set_applied_to_its_base_gives_the_sandbox_s_tree() {
    for rig in Rig::each() {
        let (mut edited, mut replica) = (rig.start().await, rig.start().await);
        let mut random = fastrand::Rng::with_seed(2026);
        let mut carried = 0;
        for _ in 0..15 {
            edited.mark().await.unwrap();
            let script = random_edits(&mut random);
            edited.sh(&script).await;
            let changes = collect(&mut edited).await;
            carried += changes.0.len();
            replica.apply(&changes).await.unwrap();
            assert_eq!(replica.ok(LISTING).await, edited.ok(LISTING).await, "after\n{script}");
        }
        assert!(carried > 40, "only {carried} changes were tried");
        tokio::join!(edited.close(), replica.close());
    }
}

#[tokio::test]
async fn recent_changes_add_up_to_the_sandbox_s_tree_with_or_without_inotify() {
    for policy in ["", "syscalls.deny = [{ name = 'inotify_add_watch', reason = 'a test' }]"] {
        for rig in Rig::each_with(policy) {
            let (mut edited, mut replica) = (rig.start().await, rig.start().await);
            let mut random = fastrand::Rng::with_seed(2027);
            let mut carried = 0;
            for _ in 0..15 {
                let script = random_edits(&mut random);
                edited.sh(&script).await;
                let paths = recent(&mut edited).await;
                carried += paths.len();
                replica.apply(&edited.peek_changes(&paths).await.unwrap()).await.unwrap();
                assert_eq!(replica.ok(LISTING).await, edited.ok(LISTING).await, "after\n{script}");
            }
            assert!(carried > 40, "only {carried} changes were tried");
            tokio::join!(edited.close(), replica.close());
        }
    }
}

#[tokio::test]
async fn recent_changes_hold_one_step_s_edits_and_touch_nothing() {
    // Two files in turn, since the kernel merges an event with the same one before it.
    let flood =
        "for ((n = $(</proc/sys/fs/inotify/max_queued_events); n > 0; n -= 2)); do : >>x; : >>y; done";
    let flood = format!("{flood}; echo 4 >moved/b/deep; rm x y");
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        sandbox.ok("mkdir -p .git a/b; echo 1 | tee a/b/deep same linked; ln linked twin").await;
        sandbox.mark().await.unwrap();
        for (script, expected) in [
            ("cat same; touch .git/index /tmp/x", &[][..]),
            ("echo 22 >a/b/deep", &["a/b/deep"]),
            ("mv a moved", &["a/b/deep", "moved/b/deep"]),
            ("echo 333 >moved/b/deep", &["moved/b/deep"]),
            ("echo 2 >>twin", &["linked", "twin"]),
            ("chmod 0 moved", &[]),
            ("test ! -r moved; chmod 755 moved", &[]),
            (&flood, &["moved/b/deep"]),
        ] {
            sandbox.ok(script).await;
            let paths: Vec<_> = recent(&mut sandbox).await.iter().map(RepoPath::lossy).collect();
            assert_eq!(paths, expected, "after {script}");
        }
        sandbox.close().await;
    }
}
