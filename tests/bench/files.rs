//! What many files cost: copied in, and from a snapshot.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use runner_policy::Stage;
use runner_sandbox::{Start, remove_tree};

use crate::harness::World;
use crate::measure::{Table, medians, time};
use crate::{is_native, launcher, sandbox};

const ROUNDS: usize = 5;

fn counts(table: &Table) -> [usize; 2] {
    if table.quick { [50, 500] } else { [5_000, 50_000] }
}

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

pub async fn copy_in(world: &World, table: &Table) {
    let launcher = launcher(world).await;
    let mut ours_by_count = Vec::new();
    for count in counts(table) {
        let tree = plant(world, count);
        let ours = async || {
            let mut sandbox = sandbox(&launcher).await;
            settle_disk(world);
            let started = Instant::now();
            sandbox.copy_in(&tree).await.unwrap();
            let took = started.elapsed();
            sandbox.close().await;
            took
        };
        let times = medians(table.rounds(ROUNDS), ours, || cp(world, &tree)).await;
        table.ratio(&format!("Copy-in of {count} files, against `cp -a`"), world, times, 1.5);
        ours_by_count.push(times[0]);
    }
    table.ratio(
        "Ten times the files, against ten copy-ins",
        world,
        [ours_by_count[1], ours_by_count[0] * 10],
        1.2,
    );
}

pub async fn snapshot(world: &World, table: &Table) {
    let [_, count] = counts(table);
    let (tree, launcher) = (plant(world, count), launcher(world).await);
    let mut first = sandbox(&launcher).await;
    first.copy_in(&tree).await.unwrap();
    let from = Some(first.snapshot(&world.path("snapshot")).await.unwrap());
    let ours = async || {
        settle_disk(world);
        let started = Instant::now();
        let sandbox = launcher
            .start(Start { from: from.clone(), ..Start::new(Stage::Check, "benchmark") })
            .await
            .unwrap();
        let took = started.elapsed();
        sandbox.close().await;
        took
    };
    let times = medians(table.rounds(ROUNDS), ours, || cp(world, &tree)).await;
    let measure = format!("A sandbox from a snapshot of {count} files, against `cp -a`");
    table.ratio(&measure, world, times, if is_native(world) { 0.2 } else { 1.5 });
}
