//! What a command costs: in a warm sandbox, from cold, and over a whole test suite.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use runner_sandbox::{Command, Sandbox};

use crate::harness::World;
use crate::measure::{PeerContainer, Table, medians, succeeds, time};
use crate::{is_native, launcher, sandbox};

/// A real suite that needs no download: tests of CPython's own library, heavy on files and on computing.
const SUITE: [&str; 4] = ["test_fractions.py", "test_glob.py", "test_heapq.py", "test_textwrap.py"];
const RUN_SUITE: &str = "python3 -B -m unittest";

async fn time_inside(sandbox: &mut Sandbox, script: &str) -> Duration {
    let started = Instant::now();
    let finished = sandbox.run(Command::shell(script)).await.unwrap();
    assert_eq!(finished.exit_code, 0, "{}", finished.output.as_data());
    started.elapsed()
}

fn bash(world: &World, script: &str) -> std::process::Command {
    // By its full name, since the standard library starts a program more slowly when it must search.
    let mut command = world.program("/bin/bash");
    command.args(["-c", script]).env("LANG", "C.UTF-8");
    command
}

pub async fn warm(world: &World, table: &Table) {
    let mut sandbox = sandbox(&launcher(world).await).await;
    let mut ours = async || time_inside(&mut sandbox, "true").await;
    let times = medians(table.rounds(500), &mut ours, || time(&mut bash(world, "true"))).await;
    table.ratio("Warm `true`, against bare bash", world, times, if is_native(world) { 2.0 } else { 3.0 });

    let measure = "Warm `true`, against `docker exec`";
    match PeerContainer::start(world) {
        Some(peer) => table.ratio(
            measure,
            world,
            medians(table.rounds(40), ours, || time(&mut peer.bash("true"))).await,
            0.05,
        ),
        None => table.skipped(measure, world, "no Docker"),
    }
    sandbox.close().await;
}

pub async fn cold(world: &World, table: &Table) {
    let (name, words, rounds, at_most) = match world.env.get("RUNNER_IMAGE") {
        Some(image) => (
            "`docker run`",
            vec!["docker", "run", "--rm", "--network=none", "--entrypoint=true", image],
            15,
            1.5,
        ),
        None => {
            let words = "bwrap --unshare-all --die-with-parent --new-session --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp true";
            ("bubblewrap", words.split(' ').collect(), 100, 3.0)
        }
    };
    let mut peer = world.program(words[0]);
    peer.args(&words[1..]);
    let measure = format!("Cold `runner exec -- true`, against {name}");
    if !succeeds(&mut peer) {
        return table.skipped(&measure, world, "the peer does not run here");
    }
    let mut exec = world.command(&["exec", "--repo", "repo", "--", "true"]);
    table.ratio(
        &measure,
        world,
        medians(table.rounds(rounds), async || time(&mut exec), || time(&mut peer)).await,
        at_most,
    );
}

/// Copies the suite from the host's Python, if that has one. Distributions often leave it out.
fn plant_suite(world: &World) -> Option<PathBuf> {
    let found = bash(world, "python3 -c 'import test; print(test.__path__[0])'").output().ok()?;
    let folder = PathBuf::from(String::from_utf8(found.stdout).ok()?.trim());
    for name in SUITE {
        world.write(format!("suite/{name}"), std::fs::read(folder.join(name)).ok()?);
    }
    Some(world.path("suite"))
}

/// Outside is the host for the native backend, and a plain container of the same image for Docker.
pub async fn suite(world: &World, table: &Table) {
    let measure = "A test suite, against the same outside";
    let Some(folder) = plant_suite(world) else {
        return table.skipped(measure, world, "python3 lacks its own tests");
    };
    let container = (!is_native(world)).then(|| PeerContainer::start(world).expect("`docker run` works"));
    container.iter().for_each(|container| container.copy_in(&folder, "/suite"));
    let outside = |script: &str| match &container {
        Some(container) => container.bash(&format!("cd /suite && {script}")),
        None => bash(world, &format!("cd suite && {script}")),
    };
    if !succeeds(&mut outside(RUN_SUITE)) {
        return table.skipped(measure, world, "the suite fails outside");
    }
    let mut sandbox = sandbox(&launcher(world).await).await;
    sandbox.copy_in(&folder).await.unwrap();
    let ours = async || time_inside(&mut sandbox, RUN_SUITE).await;
    // What `docker exec` itself takes would flatter us.
    let peer = || time(&mut outside(RUN_SUITE)).saturating_sub(time(&mut outside("true")));
    table.ratio(measure, world, medians(table.rounds(25), ours, peer).await, 1.05);
    sandbox.close().await;
}
