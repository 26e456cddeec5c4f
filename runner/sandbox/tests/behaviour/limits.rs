//! Each hog stops by itself at a few times its limit, so a limit that fails does the machine no harm.

use std::time::Duration;

use runner_sandbox::Command;

use crate::rig::{OTHER_PROCESSES, Rig, Shorthand, limits_named, python};

#[tokio::test]
async fn a_memory_hog_is_killed_and_the_sandbox_lives() {
    for rig in Rig::each_with("limits.memory = '128MiB'") {
        let mut sandbox = rig.start().await;
        sandbox.ok(&python("import mmap\nreserved = mmap.mmap(-1, 1 << 30)\nused = b'x' * (32 << 20)")).await;
        for hog in [
            &python("import time\nhog = b'x' * (400 << 20)\ntime.sleep(20)"),
            "head -c 400M /dev/zero >/dev/shm/hog",
        ] {
            let finished = sandbox.sh(hog).await;
            assert!(finished.exit_code != 0 && limits_named(&finished) == ["limits.memory"], "{finished:?}");
        }
        assert_eq!(sandbox.sh("rm /dev/shm/hog").await.refusals, []);
        sandbox.close().await;
    }
}

#[tokio::test]
async fn a_fork_bomb_meets_the_process_limit_and_leaves_nothing() {
    let bomb = python(
        "
import os, time
try:
    for _ in range(8):
        os.fork()
except OSError:
    open('refused', 'w')
time.sleep(60)",
    );
    for rig in Rig::each_with("limits.processes = 40") {
        let mut sandbox = rig.start().await;
        let finished = sandbox.sh(&format!("({bomb}) &\nuntil [ -e refused ] || ((SECONDS > 30)); do read -t 0.1 <>/dev/ptmx; done; [ -e refused ]")).await;
        assert!(finished.exit_code == 0 && limits_named(&finished) == ["limits.processes"], "{finished:?}");
        assert_eq!(sandbox.ok(OTHER_PROCESSES).await, "");
        sandbox.close().await;
    }
}

/// It is judged by the file system's free space, which other programs move too, so it goes far past the limit.
const UNDUMPABLE_HOG: &str = "
import ctypes, tempfile, time
ctypes.CDLL(None).prctl(4, 0)
files = [tempfile.TemporaryFile(buffering=0) for _ in range(100)]
for file in files:
    file.write(bytes(10 << 20))
    time.sleep(0.1)";

#[tokio::test]
async fn a_disk_hog_is_stopped_even_with_split_or_deleted_files() {
    for rig in Rig::each_with("limits.disk = '16MiB'") {
        for hog in [
            "head -c 64M /dev/zero >one",
            "for folder in . ~ /tmp; do head -c 10M /dev/zero >$folder/part; done; sleep 30",
            "exec 3>a 4>b 5>c; rm a b c; for fd in 3 4 5; do head -c 10M /dev/zero >&$fd; done; sleep 30",
            &python(UNDUMPABLE_HOG),
        ] {
            let mut sandbox = rig.start().await;
            let finished = sandbox.sh(hog).await;
            assert!(
                finished.exit_code != 0 && limits_named(&finished) == ["limits.disk"],
                "{hog}: {finished:?}"
            );
            sandbox.ok("rm -f one part ~/part /tmp/part; echo room >file").await;
            sandbox.close().await;
        }
    }
}

#[tokio::test]
async fn time_and_output_name_their_keys_only_when_the_policy_set_them() {
    for rig in Rig::each_with("limits.seconds = 3") {
        let mut sandbox = rig.start().await;
        let mut run = async |command: Command| sandbox.run(command).await.unwrap();
        let slow = || Command::shell("sleep 60");
        assert_eq!(limits_named(&run(slow().timeout(Duration::from_secs(600))).await), ["limits.seconds"]);
        assert_eq!(run(slow().timeout(Duration::from_millis(50))).await.refusals, []);
        sandbox.close().await;
    }
    for rig in Rig::each_with("limits.output = '1KiB'") {
        let mut sandbox = rig.start().await;
        let mut run = async |command: Command| sandbox.run(command).await.unwrap();
        assert_eq!(limits_named(&run(Command::shell("seq 1000").keep_output(9999)).await), ["limits.output"]);
        assert_eq!(run(Command::shell("seq 1000").keep_output(100)).await.refusals, []);
        sandbox.close().await;
    }
}

#[tokio::test]
async fn busy_processes_get_no_more_than_their_cpus() {
    for rig in Rig::each_with("limits.cpus = 1") {
        let mut sandbox = rig.start().await;
        let busy = "TIMEFORMAT=%P; spin() { timeout 1 sh -c 'while :; do :; done' || true; }; time (spin & spin & spin & wait)";
        let percent: f64 = sandbox.ok(busy).await.parse().unwrap();
        assert!(percent < 125.0, "{percent}% of a CPU");
        sandbox.close().await;
    }
}
