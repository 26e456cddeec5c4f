//! What a whole `runner fix` costs when the model answers at once.

use std::time::{Duration, Instant};

use runner_fakes::model::{Reply, Script, shell};
use serde_json::Value;

use crate::harness::World;
use crate::measure::{PeerContainer, Table, median, peak_memory, time};
use crate::sample;

/// Triage, the edit, the test, handing in, and review.
const FIXED_STEPS: usize = 5;
const BUDGET: &str = "[budget]\nsteps = 1000\ntokens = 1_000_000_000";
/// How much more a far larger job may take, and still count as flat.
const NEAR_FLAT: f64 = 1.5;

struct Cost {
    whole: Duration,
    /// Less the time of its commands, and of the fake model's checks.
    own: Duration,
    memory: u64,
    log_bytes: u64,
}

fn fix(world: &mut World, replies: Vec<Reply>) -> Cost {
    let model = world.model(Script::fixing(replies));
    runner_sandbox::remove_tree(&world.path("run")).unwrap();
    let started = Instant::now();
    let (memory, code) =
        peak_memory(&mut world.command(&["fix", "report.md", "--repo", "repo", "--out", "run"]));
    let whole = started.elapsed();
    assert_eq!(code, Some(0), "{}", world.read("run/result.json"));

    let log = world.read("run/events.jsonl");
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let in_commands = events
        .filter(|event| event["type"] == "command_finished")
        .filter_map(|end| end["duration_ms"].as_u64());
    let own = whole.saturating_sub(Duration::from_millis(in_commands.sum()) + model.busy());
    Cost { whole, own, memory, log_bytes: log.len() as u64 }
}

/// The run of median cost, with the most memory that any took.
fn typical_fix(world: &mut World, rounds: usize, steps: usize) -> Cost {
    let looks = || (FIXED_STEPS..steps).map(|step| shell(&format!("echo {step}")));
    let mut costs: Vec<_> = (0..rounds).map(|_| fix(world, sample::fix_and(looks()))).collect();
    let memory = costs.iter().map(|cost| cost.memory).max().unwrap();
    costs.sort_by_key(|cost| cost.own);
    Cost { memory, ..costs.swap_remove(rounds / 2) }
}

pub fn own_cost(world: &mut World, table: &Table) {
    world.configure(BUDGET);
    let steps = if table.quick { 10 } else { 50 };
    let cost = typical_fix(world, table.rounds(5), steps);
    let measure = format!("A fix of {steps} steps less its commands, against one `docker exec`");
    match PeerContainer::start(world) {
        Some(peer) => {
            let exec = median((0..table.rounds(15)).map(|_| time(&mut peer.bash("true"))).collect());
            table.ratio(&measure, world, [cost.own, exec], 15.0);
        }
        None => table.skipped(&measure, world, "no Docker"),
    }
    table.memory(&format!("Host memory in a fix of {steps} steps"), world, cost.memory);
}

pub fn scaling(world: &mut World, table: &Table) {
    let unit = if table.quick { 10 } else { 50 };
    let [small, large] = [unit, unit * 10].map(|steps| {
        let (files, tests, output) = (steps * 10, steps * 20, steps * 4_000);
        for index in 0..files {
            world.write(format!("repo/data/{}/{index}.txt", index / 50), format!("{index}\n"));
        }
        let more =
            format!("yes '# noise' | head -c {output}; seq -f 'ok %g - generated' {tests}; echo 1..{tests}");
        world.configure(&format!("{BUDGET}\n[commands]\ntest = \"{more}; bash run_tests.sh\""));
        world.commit("Add data", &[]);
        typical_fix(world, table.rounds(3), steps)
    });
    let measure = |what| format!("Ten times the steps, files, tests and output: {what}");
    table.ratio(&measure("time"), world, [large.own, small.own], 10.0);
    table.sizes(&measure("host memory"), world, [large.memory, small.memory], NEAR_FLAT);
    table.sizes(&measure("the log"), world, [large.log_bytes, small.log_bytes], 10.0);
}

/// From a command's end to its answer is the time that its checkpoint takes.
pub fn checkpoints(world: &mut World, table: &Table) {
    world.configure(BUDGET);
    let (unit, steps) = if table.quick { (10, 3) } else { (200, 30) };
    let [small, large] = [unit, unit * 100].map(|files| {
        for index in 0..files {
            world.write(
                format!("repo/data/{}/{}/{index}.txt", index / 1000, index / 50),
                format!("{index}\n"),
            );
        }
        world.commit("Add data", &[]);
        fix(world, sample::fix_and((0..steps).map(|step| shell(&format!("echo {step} >>data/0/0/0.txt")))));
        let log = world.read("run/events.jsonl");
        let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let time = |event: &Value| Duration::from_millis(event["time_ms"].as_u64().unwrap());
        let saves = events
            .windows(2)
            .filter(|it| it[0]["type"] == "command_finished" && it[1]["type"] == "tool_answered");
        median(saves.map(|pair| time(&pair[1]) - time(&pair[0])).collect())
    });
    table.ratio("The checkpoint of one edit, in a hundred times the files", world, [large, small], NEAR_FLAT);
}

/// The suite takes a second, on the base and on the fix. A second's thinking should hide behind the first.
pub fn overlap(world: &mut World, table: &Table) {
    let measure = "A fix with 1 s of thinking and a 1 s suite, against one with no thinking";
    if !std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
        return table.skipped(measure, world, "one core");
    }
    world.configure("[commands]\ntest = 'sleep 1; bash run_tests.sh'");
    let times = [Duration::from_secs(1), Duration::ZERO].map(|thinking| {
        let replies = || sample::fix_and([shell("true").after(thinking)]);
        median((0..table.rounds(3)).map(|_| fix(world, replies()).whole).collect())
    });
    table.ratio(measure, world, times, 1.2);
}

/// The model answers at once and the base's results are not kept, so the base runs beside the head.
pub fn verdict(world: &mut World, table: &Table) {
    let (test, lint) = ("sleep 7; bash run_tests.sh", "sleep 3");
    world.configure(&format!("[commands]\ntest = '{test}'\nlint = '{lint}'"));
    let bare =
        time(world.program("bash").args(["-c", &format!("{test}; {lint}")]).current_dir(world.path("repo")));
    let once = |_| {
        world.run(&["cache", "clear"]).exits(0);
        fix(world, sample::fix_and([]));
        let log = world.read("run/events.jsonl");
        let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let at = |key: &str, value: &str| {
            events.iter().find(|event| event[key] == value).unwrap()["time_ms"].as_u64().unwrap()
        };
        let until_proof = at("gate", "guardrails") - at("type", "fix_submitted");
        Duration::from_millis(until_proof + at("gate", "lint") - at("gate", "proof"))
    };
    let ours = median((0..table.rounds(3)).map(once).collect());
    table.ratio(
        "From `submit_fix` to the verdict, less the proof and review, against the bare checks",
        world,
        [ours, bare],
        1.5,
    );
}
