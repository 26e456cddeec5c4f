//! What is left when a sandbox, its guest or its host ends. The host here is this test program, run again.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use bollard::models::ContainerSummary;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use runner_sandbox::Command;
use runner_sandbox::docker::ContainerEngine;

use crate::rig::{Rig, Shorthand, eventually};

const NOBODY: u32 = 65534;

#[tokio::test]
#[ignore = "the host process of the other tests here"]
async fn host() {
    let (Ok(backend), Ok(scratch)) = (std::env::var("HOST_BACKEND"), std::env::var("HOST_SCRATCH")) else {
        return;
    };
    let mut settings =
        if backend == "docker" { Rig::docker().unwrap() } else { Rig::native() }.settings.clone();
    settings.scratch_root = scratch.into();
    let launcher = runner_sandbox::Launcher::new(settings, runner_record::log::Log::unsaved()).await.unwrap();
    let mut sandbox =
        launcher.start(runner_sandbox::SandboxSpec::new(runner_policy::Stage::Agent, "test")).await.unwrap();
    let command = Command::shell("mkdir -p a/b; chmod 0 a; echo running; exec sleep 600");
    let ended = sandbox.run_streaming(command, None, |_, _| writeln!(std::io::stdout(), "\nrunning")).await;
    println!(
        "ended: {:?}",
        ended.map(|finished| finished.exit_code).map_err(|failure| failure.code.to_string())
    );
    sandbox.close().await;
}

struct Host(Child);

impl Host {
    fn start(rig: &Rig) -> Self {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["lifetime::host", "--exact", "--ignored", "--nocapture"])
            .env("HOST_BACKEND", rig.settings.backend.name())
            .env("HOST_SCRATCH", &rig.settings.scratch_root)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        assert!(
            BufReader::new(child.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "running")
        );
        Self(child)
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }

    /// The supervisor, the guest and the command.
    fn descendants(&self) -> Vec<Pid> {
        std::iter::successors(child_of(self.pid()), |&parent| child_of(parent)).collect()
    }
}

fn stat(pid: impl std::fmt::Display) -> Option<(String, i32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit(')').next()?.split_whitespace();
    Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?))
}

fn child_of(parent: Pid) -> Option<Pid> {
    let mut pids = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.find(|&pid| stat(pid).is_some_and(|(_, its_parent)| its_parent == parent.as_raw()))
        .map(Pid::from_raw)
}

fn are_dead(pids: &[Pid]) -> bool {
    pids.iter().all(|pid| stat(pid).is_none_or(|(state, _)| state == "Z"))
}

fn folders(rig: &Rig) -> Vec<std::path::PathBuf> {
    std::fs::read_dir(&rig.settings.scratch_root)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .collect()
}

fn cgroups(rig: &Rig) -> Vec<std::path::PathBuf> {
    let records =
        folders(rig).into_iter().map(|folder| std::fs::read_to_string(folder.join("cgroups")).unwrap());
    records.collect::<String>().lines().map(Into::into).collect()
}

async fn containers(engine: &ContainerEngine, host: Pid) -> Vec<ContainerSummary> {
    let mut all = runner_sandbox::docker::containers(engine).await.unwrap();
    all.retain(|container| {
        container.labels.as_ref().unwrap()["runner.sandbox"].starts_with(&format!("{host}@"))
    });
    all
}

#[tokio::test]
async fn a_native_sandbox_goes_when_its_host_is_killed() {
    let rig = Rig::native();
    let mut host = Host::start(&rig);
    let (processes, cgroups) = (host.descendants(), cgroups(&rig));
    assert_eq!((processes.len(), folders(&rig).len()), (3, 1));
    host.0.kill().unwrap();
    host.0.wait().unwrap();
    eventually("nothing is left", async || are_dead(&processes) && folders(&rig).is_empty()).await;
    assert!(!cgroups.iter().any(|cgroup| cgroup.exists()));
}

#[tokio::test]
async fn the_next_start_sweeps_what_a_killed_supervisor_left_and_spares_live_runs() {
    let rig = Rig::native();
    let mut host = Host::start(&rig);
    let (processes, cgroups) = (host.descendants(), cgroups(&rig));
    let mut live = rig.start().await;
    live.ok("echo alive >file").await;
    kill(host.pid(), Signal::SIGSTOP).unwrap();
    kill(processes[0], Signal::SIGKILL).unwrap();
    host.0.kill().unwrap();
    host.0.wait().unwrap();
    eventually("the processes are dead", async || are_dead(&processes)).await;
    assert_eq!(folders(&rig).len(), 2);

    rig.launcher().await;
    assert_eq!((folders(&rig).len(), live.ok("cat file").await.as_str()), (1, "alive"));
    assert!(!cgroups.iter().any(|cgroup| cgroup.exists()));
    drop(live);
    eventually("a dropped sandbox is gone", async || folders(&rig).is_empty()).await;
}

#[tokio::test]
async fn a_container_is_locked_down_and_goes_when_its_host_is_killed() {
    let Some(rig) = Rig::docker() else { return };
    let engine = ContainerEngine::connect(&rig.settings.host_env).await.unwrap();
    let mut host = Host::start(&rig);
    let id = containers(&engine, host.pid()).await.remove(0).id.unwrap();
    let container = engine.client().inspect_container(&id, None).await.unwrap();
    let (config, mounts) = (container.host_config.unwrap(), container.mounts.unwrap());
    assert_eq!((config.readonly_rootfs, config.network_mode.as_deref()), (Some(true), Some("none")));
    let volumes: Vec<_> = mounts.into_iter().map(|mount| mount.name.unwrap()).collect();
    assert_eq!(volumes.len(), 3);
    // Podman lists volumes among the binds.
    for bind in config.binds.unwrap_or_default() {
        assert!(volumes.iter().any(|volume| bind.starts_with(&format!("{volume}:"))), "{bind}");
    }

    host.0.kill().unwrap();
    // Unreaped, it still counts as alive, so no other test's sweep does the work.
    eventually("the container is gone", async || containers(&engine, host.pid()).await.is_empty()).await;
    for volume in volumes {
        eventually("its volumes are gone", async || engine.client().inspect_volume(&volume).await.is_err())
            .await;
    }
    host.0.wait().unwrap();
}

#[tokio::test]
async fn a_dead_guest_is_a_failure_and_never_a_failing_command() {
    for rig in Rig::each() {
        let host = Host::start(&rig);
        if rig.is_native() {
            kill(host.descendants()[1], Signal::SIGKILL).unwrap();
        } else {
            let engine = ContainerEngine::connect(&rig.settings.host_env).await.unwrap();
            let id = containers(&engine, host.pid()).await.remove(0).id.unwrap();
            engine.client().kill_container(&id, None).await.unwrap();
        }
        let said = String::from_utf8(host.0.wait_with_output().unwrap().stdout).unwrap();
        assert!(said.contains(r#"ended: Err("sandbox_died")"#), "{said}");
        assert_eq!(folders(&rig).len(), 0);
    }
}

/// Such a user has no cgroups, so this is also the test of the guest's own limits.
#[test]
fn the_native_suite_passes_for_a_user_who_is_not_root() {
    if !nix::unistd::geteuid().is_root() {
        return;
    }
    let rig = Rig::native();
    std::fs::set_permissions(rig.path(""), std::fs::Permissions::from_mode(0o755)).unwrap();
    // By another program, since a file that this one has open for writing could not be run.
    assert!(
        std::process::Command::new("install")
            .arg(std::env::current_exe().unwrap())
            .arg(rig.path("suite"))
            .status()
            .unwrap()
            .success()
    );
    let mut suite = std::process::Command::new(rig.path("suite"));
    suite
        .args(["--skip", "compilers", "--skip", "cargo"])
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin");
    let output = suite.current_dir("/").uid(NOBODY).gid(NOBODY).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && said.contains("a_memory_hog_is_killed_and_the_sandbox_lives ... ok"),
        "{said}"
    );
}
