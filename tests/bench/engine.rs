//! What a whole `runner fix` costs when the model answers at once.

use std::time::{Duration, Instant};

use runner_fakes::model::{Script, shell};
use serde_json::Value;

use crate::harness::World;
use crate::measure::{PeerContainer, Table, median, peak_memory, time};
use crate::{is_native, sample};

/// Triage, the edit, the test, handing in, and review.
const FIXED_STEPS: usize = 5;

/// The run's time less its commands' own, and its peak memory.
fn fix(world: &mut World, steps: usize) -> (Duration, u64) {
    let looks = (FIXED_STEPS..steps).map(|step| shell(&format!("echo {step}")));
    let _model = world.model(Script::fixing(sample::fix_and(looks)));
    runner_sandbox::remove_tree(&world.path("run")).unwrap();
    let started = Instant::now();
    let (peak, code) =
        peak_memory(&mut world.command(&["fix", "report.md", "--repo", "repo", "--out", "run"]));
    let took = started.elapsed();
    assert_eq!(code, Some(0), "{}", world.read("run/result.json"));

    let log = world.read("run/events.jsonl");
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let in_commands = events
        .filter(|event| event["type"] == "command_finished")
        .filter_map(|end| end["duration_ms"].as_u64());
    (took.saturating_sub(Duration::from_millis(in_commands.sum())), peak)
}

pub fn own_cost(world: &mut World, table: &Table) {
    if !is_native(world) {
        return;
    }
    world.configure("[budget]\nsteps = 1000");
    let (few, many) = if table.quick { (10, 100) } else { (50, 500) };
    let [short, long] = [few, many].map(|steps| {
        let (times, peaks): (Vec<_>, Vec<_>) = (0..table.rounds(5)).map(|_| fix(world, steps)).unzip();
        table.memory(
            &format!("Host memory in a fix of {steps} steps"),
            world,
            peaks.into_iter().max().unwrap(),
        );
        median(times)
    });
    let measure = format!("A fix of {few} steps less its commands, against one `docker exec`");
    match PeerContainer::start(world) {
        Some(peer) => {
            let exec = median((0..table.rounds(15)).map(|_| time(&mut peer.bash("true"))).collect());
            table.ratio(&measure, world, [short, exec], 15.0);
        }
        None => table.skipped(&measure, world, "no Docker"),
    }
    table.ratio("Ten times the steps, against ten fixes", world, [long, short * 10], 1.0);
}
