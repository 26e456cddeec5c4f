//! What the same command costs a second time, with the cache warm. The round that warms up is the first time.

use std::fmt::Write;
use std::fs::File;
use std::time::Duration;

use crate::harness::World;
use crate::is_native;
use crate::measure::{PeerContainer, Table, medians, time};

const FILES: usize = 50;
const TEST: &str = "python3 -m unittest discover -v";

/// A repository whose every commit rewrites one file, with a tag on each hundredth and on the last.
fn plant_history(world: &World, name: &str, commits: usize) {
    let mut stream = String::new();
    for commit in 0..commits {
        let header =
            format!("commit refs/heads/main\ncommitter A <a@example.invalid> {commit} +0000\ndata 0\n");
        stream += &header;
        for file in if commit == 0 { 0..FILES } else { commit % FILES..commit % FILES + 1 } {
            // The last version of each file is the same, however many came before it.
            let version = (commits - 1 - commit) / FILES;
            let text = format!("{}version = {version}\n", format!("value_{file} = 1\n").repeat(50));
            write!(stream, "M 644 inline src/{file}.txt\ndata {}\n{text}\n", text.len()).unwrap();
        }
        if (commits - 1 - commit).is_multiple_of(100) {
            writeln!(stream, "reset refs/tags/v{commit}\nfrom refs/heads/main\n").unwrap();
        }
    }
    let stream = File::open(world.write("stream", stream)).unwrap();
    time(world.program("git").args(["init", "-q", name]));
    time(world.program("git").args(["-C", name, "fast-import"]).stdin(stream));
    time(world.program("git").args(["-C", name, "reset", "--hard"]));
}

pub async fn exec_with_history(world: &World, table: &Table) {
    let commits = if table.quick { 100 } else { 4_000 };
    plant_history(world, "long", commits);
    plant_history(world, "short", 1);
    let exec = |repo| time(&mut world.command(&["exec", "--repo", repo, "--", "true"]));
    let rounds = table.rounds(if is_native(world) { 50 } else { 15 });
    let times = medians(rounds, async || exec("long"), || exec("short")).await;
    let measure = format!("A second `runner exec -- true` with {commits} commits, against one commit");
    table.ratio(&measure, world, times, 1.5);
}

/// The suite is short, so that the fixed allowance is what is tested.
pub async fn second_test(world: &World, table: &Table) {
    for module in 0..20 {
        let case =
            |case| format!("    def test_{case}(self):\n        self.assertTrue(sum(range(100000)))\n");
        let cases: String = (0..10).map(case).collect();
        world.write(
            format!("project/test_{module}.py"),
            format!("import unittest\n\nclass Sums(unittest.TestCase):\n{cases}"),
        );
    }
    world.write("project/.gitignore", "__pycache__\n");
    for words in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "First"]] {
        time(world.program("git").args(["-C", "project"]).args(words));
    }
    let container = (!is_native(world)).then(|| PeerContainer::start(world).expect("`docker run` works"));
    container.iter().for_each(|container| container.copy_in(&world.path("project"), "/project"));
    let outside = |script: &str| match &container {
        Some(container) => time(&mut container.bash(&format!("cd /project && {script}"))),
        None => time(world.program("bash").current_dir(world.path("project")).args(["-c", script])),
    };
    let ours = async || time(&mut world.command(&["test", "--repo", "project"]));
    let times = medians(table.rounds(15), ours, || outside(TEST).saturating_sub(outside("true"))).await;
    let measure = "A second `runner test`, against the bare test command";
    table.ratio_plus(measure, world, times, 1.1, Duration::from_millis(200));
}
