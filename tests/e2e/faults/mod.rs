//! Breaks runs at random points, and checks what they leave behind. docs/testing.md says how to run it.

mod engine;
mod fault;
pub mod machine;
mod scene;
mod trial;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fault::Fault;
use trial::Lab;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("RUNNER_FAULT_SEEDS") else { return 0..200 };
    let (from, to) = text.split_once("..").expect("RUNNER_FAULT_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
#[ignore = "takes minutes, and needs root, dockerd and a process of its own"]
fn a_run_broken_at_any_point_leaves_nothing_false_and_can_be_resumed() {
    let (mut lab, started) = (Lab::new(), Instant::now());
    let (mut endings, mut stops, mut failed) = (BTreeMap::new(), Vec::new(), Vec::new());
    for seed in seeds() {
        let fault = Fault::of(seed);
        let Ok(seen) = catch_unwind(AssertUnwindSafe(|| lab.trial(seed))) else {
            eprintln!("seed {seed}: {fault:?} FAILED");
            failed.push(seed);
            continue;
        };
        eprintln!("seed {seed}: {fault:?}, then {} in {:.2?}", seen.ending, seen.stopped_in);
        stops.extend((fault == Fault::Interrupt).then_some(seen.stopped_in));
        *endings.entry((fault, seen.ending)).or_insert(0) += 1;
    }
    for ((fault, ending), runs) in endings {
        eprintln!("{runs:4}  {fault:?}: {ending}");
    }
    stops.sort();
    if let Some(longest) = stops.last() {
        eprintln!("Ctrl-C: median {:.2?}, longest {longest:.2?}", stops[stops.len() / 2]);
    }
    eprintln!("{} runs in {:.0?}", seeds().count(), started.elapsed());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

/// Whether it came true in time.
fn within(seconds: u64, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(4));
    }
    true
}
