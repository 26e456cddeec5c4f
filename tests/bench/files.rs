//! What many files cost: copied in, and from a snapshot.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use runner_policy::Stage;
use runner_sandbox::{Launcher, Sandbox, SandboxSpec, Snapshot, remove_tree};

use crate::harness::World;
use crate::measure::{Table, median, medians, time};
use crate::{is_native, launcher, sandbox};

/// Files of up to 8 kB, fifty to a folder, as a source tree has them.
fn plant(world: &World, count: usize) -> PathBuf {
    let mut random = fastrand::Rng::with_seed(1);
    for index in 0..count {
        world.write(
            format!("tree-{count}/{}/{}/{index}.txt", index / 2500, index / 50),
            "x".repeat(random.usize(..8000)),
        );
    }
    world.path(format!("tree-{count}"))
}

/// So that neither side pays for writing out what the other left.
fn settle_disk(world: &World) {
    time(world.program("sync").args(["--file-system", "."]));
}

fn cp(world: &World, tree: &Path) -> Duration {
    settle_disk(world);
    let took = time(world.program("cp").arg("-a").arg(tree).arg("copy"));
    remove_tree(&world.path("copy")).unwrap();
    took
}

async fn copy_in(world: &World, launcher: &Launcher, tree: &Path) -> (Duration, Sandbox) {
    let mut sandbox = sandbox(launcher).await;
    settle_disk(world);
    let started = Instant::now();
    sandbox.copy_in(tree).await.unwrap();
    (started.elapsed(), sandbox)
}

async fn start_from(world: &World, launcher: &Launcher, snapshot: &Snapshot) -> (Duration, Sandbox) {
    settle_disk(world);
    let start = SandboxSpec { from: Some(snapshot.clone()), ..SandboxSpec::new(Stage::Check, "benchmark") };
    let started = Instant::now();
    let sandbox = launcher.start(start).await.unwrap();
    (started.elapsed(), sandbox)
}

async fn closing((took, sandbox): (Duration, Sandbox)) -> Duration {
    sandbox.close().await;
    took
}

pub async fn copies(world: &World, table: &Table) {
    let (few, launcher) = (if table.quick { 50 } else { 5_000 }, launcher(world).await);
    let measure = |count| format!("Copy-in of {count} files, against `cp -a`");
    let tree = plant(world, few);
    let ours = async || closing(copy_in(world, &launcher, &tree).await).await;
    let small = medians(table.rounds(5), ours, || cp(world, &tree)).await;
    table.ratio(&measure(few), world, small, 1.5);

    // Rounds take seconds, so one `cp` serves two rows, and making the snapshot is the warm-up.
    let many = few * 10;
    let tree = plant(world, many);
    let (_, first) = copy_in(world, &launcher, &tree).await;
    let snapshot = first.snapshot(&world.path("snapshot")).await.unwrap();
    let mut samples = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..table.rounds(3) {
        samples[0].push(closing(copy_in(world, &launcher, &tree).await).await);
        samples[1].push(cp(world, &tree));
        samples[2].push(closing(start_from(world, &launcher, &snapshot).await).await);
    }
    let [copied, peer, started] = samples.map(median);
    table.ratio(&measure(many), world, [copied, peer], 1.5);
    table.ratio("Copy-in of ten times the files", world, [copied, small[0]], 12.0);
    let measure = format!("A sandbox from a snapshot of {many} files, against `cp -a`");
    table.ratio(&measure, world, [started, peer], if is_native(world) { 0.2 } else { 1.5 });
}
