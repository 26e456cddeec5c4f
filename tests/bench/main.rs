//! The benchmark: `cargo bench -p runner [-- GROUP…]`. Each figure is set against a peer in the same run, and
//! docs/results.md says what each row measures.
#![allow(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr, reason = "a program of its own")]

mod commands;
mod downloads;
mod engine;
mod files;
#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../e2e/harness.rs"]
mod harness;
mod measure;
#[path = "../e2e/python_index.rs"]
mod python_index;
mod repeats;
#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../e2e/sample.rs"]
mod sample;
mod setup;

use std::sync::Arc;

use harness::World;
use measure::Table;
use runner_policy::Stage;
use runner_record::log::Log;
use runner_sandbox::{Launcher, Sandbox, SandboxSettings, SandboxSpec};

/// `files` comes last, since a file system is slow for a while after so many deletions.
const GROUPS: [&str; 14] = [
    "warm", "cold", "history", "suite", "retest", "memory", "cache", "engine", "scale", "overlap", "verdict",
    "edits", "setup", "files",
];

#[tokio::main(worker_threads = 2)]
async fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    assert!(chosen.iter().all(|group| GROUPS.contains(&group.as_str())), "the groups are {GROUPS:?}");
    let table = Table::start(std::env::args().any(|word| word == "--quick"));
    for group in
        GROUPS.into_iter().filter(|group| chosen.is_empty() || chosen.iter().any(|name| name == group))
    {
        for mut world in [World::new()].into_iter().chain(World::docker()) {
            sample::plant(&world);
            match group {
                "warm" => commands::warm(&world, &table).await,
                "cold" => commands::cold(&world, &table).await,
                "suite" => commands::suite(&world, &table).await,
                "history" => repeats::exec_with_history(&world, &table).await,
                "retest" => repeats::second_test(&world, &table).await,
                "memory" => downloads::memory(&world, &table),
                "cache" => downloads::second_run(&world, &table),
                "files" => files::copies(&world, &table).await,
                // The engine is the same on both backends.
                _ if !is_native(&world) => {}
                "engine" => engine::own_cost(&mut world, &table),
                "edits" => engine::checkpoints(&mut world, &table),
                "verdict" => engine::verdict(&mut world, &table),
                "setup" => setup::python(&world, &table).await,
                "scale" => engine::scaling(&mut world, &table),
                _ => engine::overlap(&mut world, &table),
            }
        }
    }
}

fn is_native(world: &World) -> bool {
    world.backend() == "native"
}

async fn launcher(world: &World) -> Launcher {
    let settings = SandboxSettings {
        backend: world.backend().parse().unwrap(),
        image: world.env.get("RUNNER_IMAGE").cloned(),
        cache_dir: Some(world.path("cache")),
        ..SandboxSettings::new(Arc::default(), world.path("scratch"), world.env.clone())
    };
    Launcher::new(settings, Log::unsaved()).await.unwrap()
}

async fn sandbox(launcher: &Launcher) -> Sandbox {
    launcher.start(SandboxSpec::new(Stage::Check, "benchmark")).await.unwrap()
}
