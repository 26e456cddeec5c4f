//! `bun test`, as it prints without a terminal.

use regex::regex;

use crate::results::reading::{RunnerReport, Status, Tally, number, runs};

pub fn read(text: &str) -> Vec<RunnerReport> {
    let summary = regex!(r"(?m)^( *[0-9]+ pass\n(?:.+\n)+?)Ran [0-9]+ tests? across ");
    runs(text, summary).map(|(body, counts)| run(body, counts)).collect()
}

fn run(body: &str, counts: &str) -> RunnerReport {
    let count = |keys: &[&str]| {
        let found =
            regex!(r"(?m)^ *([0-9]+) (\w+)$").captures_iter(counts).filter(|found| keys.contains(&&found[2]));
        found.map(|found| number(&found[1])).fold(0, u32::saturating_add)
    };
    let summary =
        Tally { passed: count(&["pass"]), failed: count(&["fail"]), skipped: count(&["skip", "todo"]) };
    let mut reading = RunnerReport { summary: Some(summary), ..RunnerReport::default() };
    let mut file = "";
    // A long run ends by listing some of its tests again.
    let is_closing_list = |line: &&str| regex!(r"^[0-9]+ tests? (skipped|todo|failed):$").is_match(line);
    for line in body.lines().take_while(|line| !is_closing_list(line)) {
        if let Some(found) = regex!(r"^(?:::group::)?(\S+\.[cm]?[jt]sx?):$").captures(line) {
            [file] = found.extract().1;
        } else if line == "# Unhandled error between tests" {
            reading.push(file, Status::NotLoaded);
        } else if let Some(found) =
            regex!(r"^\((pass|fail|skip|todo)\) (.*?)( \[[0-9.]+m?s\])?$").captures(line)
        {
            let status = match &found[1] {
                "pass" => Status::Passed,
                "fail" => Status::Failed,
                _ => Status::Skipped,
            };
            reading.push(format!("{file} > {}", &found[2]), status);
        }
    }
    reading
}
