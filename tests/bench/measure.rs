//! Timing, and the table.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::harness::World;

/// Prints Markdown, a row as soon as it is measured.
pub struct Table {
    /// Few rounds and few files: enough to see that the benchmark runs, and no more.
    pub quick: bool,
}

impl Table {
    pub fn start(quick: bool) -> Self {
        if quick || cfg!(debug_assertions) {
            println!("This is a quick or unoptimised run, so its figures mean little.\n");
        }
        println!(
            "| Measure | Backend | runner | Peer | Ratio | Target | Met |\n|---|---|--:|--:|--:|--:|---|"
        );
        Self { quick }
    }

    pub fn rounds(&self, rounds: usize) -> usize {
        if self.quick { 1 } else { rounds }
    }

    pub fn ratio(&self, measure: &str, world: &World, times: [Duration; 2], at_most: f64) {
        let shown = times.map(|time| format!("{time:.2?}"));
        compare(measure, world, shown, times[0].div_duration_f64(times[1]), at_most);
    }

    /// Against a target that is a ratio and a fixed allowance.
    pub fn ratio_plus(
        &self,
        measure: &str,
        world: &World,
        times: [Duration; 2],
        at_most: f64,
        plus: Duration,
    ) {
        let ([ours, peer], backend) = (times, world.backend());
        let (ratio, met) = (ours.div_duration_f64(peer), verdict(ours <= peer.mul_f64(at_most) + plus));
        println!(
            "| {measure} | {backend} | {ours:.2?} | {peer:.2?} | {ratio:.3} | ≤ {at_most}, plus {plus:?} | {met} |"
        );
    }

    pub fn sizes(&self, measure: &str, world: &World, bytes: [u64; 2], at_most: f64) {
        let shown = bytes.map(|bytes| format!("{:.2} MB", bytes as f64 / 1e6));
        compare(measure, world, shown, bytes[0] as f64 / bytes[1] as f64, at_most);
    }

    pub fn memory(&self, measure: &str, world: &World, bytes: u64) {
        let (backend, megabytes) = (world.backend(), bytes as f64 / 1e6);
        println!(
            "| {measure} | {backend} | {megabytes:.1} MB | | | < 50 MB | {} |",
            verdict(megabytes < 50.0)
        );
    }

    pub fn skipped(&self, measure: &str, world: &World, why: &str) {
        println!("| {measure} | {} | | | | | skipped: {why} |", world.backend());
    }
}

fn compare(measure: &str, world: &World, [ours, peer]: [String; 2], ratio: f64, at_most: f64) {
    let (backend, met) = (world.backend(), verdict(ratio <= at_most));
    println!("| {measure} | {backend} | {ours} | {peer} | {ratio:.3} | ≤ {at_most} | {met} |");
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "yes" } else { "**no**" }
}

/// The medians of two things, run by turns so that both meet the same noise, after one round to warm up.
pub async fn medians(
    rounds: usize,
    mut ours: impl AsyncFnMut() -> Duration,
    mut peer: impl FnMut() -> Duration,
) -> [Duration; 2] {
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..=rounds {
        samples[0].push(ours().await);
        samples[1].push(peer());
    }
    samples.map(|mut samples| median(samples.split_off(1)))
}

pub fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

pub fn succeeds(command: &mut Command) -> bool {
    command.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

pub fn time(command: &mut Command) -> Duration {
    let started = Instant::now();
    assert!(succeeds(command), "{command:?} failed");
    started.elapsed()
}

/// The most memory that the process itself held, in bytes, and its exit code.
pub fn peak_memory(command: &mut Command) -> (u64, Option<i32>) {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = 0;
    loop {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<u64>().ok());
        peak = kibibytes.map_or(peak, |kibibytes| kibibytes << 10);
        if let Some(ended) = child.try_wait().unwrap() {
            return (peak, ended.code());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A plain container, kept running for `docker exec`.
pub struct PeerContainer<'a> {
    world: &'a World,
    id: String,
}

impl<'a> PeerContainer<'a> {
    /// `None` without the `docker` command or an image.
    pub fn start(world: &'a World) -> Option<Self> {
        let image = std::env::var("RUNNER_TEST_IMAGE").ok()?;
        let run = ["run", "--detach", "--rm", "--network=none", "--entrypoint=sleep", &image, "3600"];
        let started =
            world.program("docker").args(run).output().ok().filter(|output| output.status.success())?;
        Some(Self { world, id: String::from_utf8_lossy(&started.stdout).trim().to_owned() })
    }

    pub fn copy_in(&self, folder: &Path, to: &str) {
        time(self.world.program("docker").arg("cp").arg(folder).arg(format!("{}:{to}", self.id)));
    }

    pub fn bash(&self, script: &str) -> Command {
        let mut command = self.world.program("docker");
        command.args(["exec", &self.id, "bash", "-c", script]);
        command
    }
}

impl Drop for PeerContainer<'_> {
    fn drop(&mut self) {
        succeeds(self.world.program("docker").args(["rm", "--force", &self.id]));
    }
}
