use std::os::unix::fs::symlink;

use runner_record::ReasonCode;
use runner_sandbox::FileError;

use crate::rig::{Rig, Shorthand};

#[tokio::test]
async fn an_edit_changes_its_line_and_no_other_byte() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        sandbox.ok(r"printf 'a=1\r\n#\351\r\nb=2' >f; chmod 750 f").await;
        sandbox.edit_file("f", "a=1", "a=3").await.unwrap().unwrap();
        assert_eq!(sandbox.read_file("/work/f", 100).await.unwrap().unwrap(), b"a=3\r\n#\xe9\r\nb=2");
        assert_eq!(sandbox.ok("stat -c %a f").await, "750");

        let large = vec![7; 5 << 20];
        sandbox.write_file("new/folder/large", &large).await.unwrap().unwrap();
        assert!(sandbox.read_file("new/folder/large", u64::MAX).await.unwrap().unwrap() == large);
        assert_eq!(sandbox.read_file("f", 5).await.unwrap(), Err(FileError::TooLarge { size: 12, max: 5 }));
        sandbox.close().await;
    }
}

#[tokio::test]
async fn file_tools_reach_neither_the_host_nor_the_guest_and_never_hang() {
    for rig in Rig::each() {
        let canary = rig.write("canary", "secret").display().to_string();
        let mut sandbox = rig.start().await;
        sandbox.ok(&format!("mkfifo fifo; ln -s {canary} link")).await;
        for path in [&canary, "link", &format!("../../..{canary}"), &format!("/proc/1/root{canary}")] {
            assert_eq!(sandbox.read_file(path, 100).await.unwrap(), Err(FileError::NotFound), "{path}");
        }
        for path in [
            "fifo",
            ".",
            "/dev/zero",
            "/proc/self/mem",
            "/proc/self/maps",
            "/proc/self/fd/0",
            "/dev/stdout",
            "a\0b",
        ] {
            assert!(sandbox.read_file(path, 100).await.unwrap().is_err(), "{path}");
            assert!(sandbox.write_file(path, b"x").await.unwrap().is_err(), "{path}");
        }
        assert!(sandbox.write_file("/usr/bin/planted", b"x").await.unwrap().is_err());
        let _ = sandbox.write_file("link", b"overwritten").await.unwrap();
        assert_eq!(std::fs::read_to_string(&canary).unwrap(), "secret");
        sandbox.close().await;
    }
}

#[tokio::test]
async fn search_finds_lines_and_skips_what_git_ignores() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        sandbox.ok("mkdir built; echo 'call(42)' | tee a.txt built/b.txt; echo built >.gitignore").await;
        let mut search = async |pattern, path| {
            sandbox.search(pattern, path).await.unwrap().map(|found| found.as_data().to_owned())
        };
        assert_eq!(search(r"\d+", Some("a.txt")).await.unwrap(), "a.txt:1:call(42)\n");
        assert_eq!(search("x", Some("missing")).await, Err(FileError::NotFound));

        sandbox.ok("git init -q").await;
        for (pattern, path, expected) in [
            (r"call\(\d+|zzz", None, "a.txt:1:call(42)\n"),
            ("call(", None, "a.txt:1:call(42)\n"),
            ("call", Some("built"), "built/b.txt:1:call(42)\n"),
            ("--absent", None, ""),
            ("absent", Some("built"), ""),
        ] {
            assert_eq!(
                sandbox.search(pattern, path).await.unwrap().unwrap().as_data(),
                expected,
                "{pattern}"
            );
        }
        sandbox.close().await;
    }
}

#[tokio::test]
async fn copying_in_keeps_modes_times_and_links_and_follows_no_link() {
    for rig in Rig::each() {
        let program = rig.write("tree/bin/run me", "#!/bin/sh\necho ran");
        let then = std::time::UNIX_EPOCH + std::time::Duration::new(1_000_000_000, 123);
        std::fs::File::open(program).unwrap().set_modified(then).unwrap();
        rig.write("tree/other", "other");
        rig.write("outside/canary", "secret");
        symlink("../outside", rig.path("tree/link")).unwrap();

        let mut sandbox = rig.start().await;
        let some = ["bin/run me", "missing", "link/canary", "../outside/canary"].map(Into::into);
        sandbox.copy_paths_in(&rig.path("tree"), some.to_vec()).await.unwrap();
        assert_eq!(
            sandbox.ok("find . -type f -printf '%p %T@\n'; bin/run*").await,
            "./bin/run me 1000000000.0000001230\nran"
        );
        sandbox.copy_in(&rig.path("tree")).await.unwrap();
        assert_eq!(sandbox.ok("readlink link; cat other; test ! -e link/canary").await, "../outside\nother");

        assert_eq!(sandbox.copy_in(&rig.path("missing")).await.unwrap_err().code, ReasonCode::Io);
        sandbox.ok("echo changed >other").await;
        assert_eq!(std::fs::read_to_string(rig.path("tree/other")).unwrap(), "other");
        sandbox.close().await;
    }
}
