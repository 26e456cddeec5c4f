//! vitest, with any of its terminal reporters.

use regex::regex;

use crate::results::reading::{RunnerReport, Status, Tally, runs};

pub fn read(text: &str) -> Vec<RunnerReport> {
    runs(text, regex!(r"(?m)^ *Test Files  .*\n +Tests  (.*)$"))
        .map(|(body, counts)| run(body, counts))
        .collect()
}

fn run(body: &str, counts: &str) -> RunnerReport {
    let mut reading = RunnerReport { summary: Some(Tally::from_summary(counts)), ..RunnerReport::default() };
    let lines = regex!(
        r"(?m)^ ([✓×↓□]) (.+? > .+?)(?: [0-9]+ms)?(?: \((?:retry|repeat) x[0-9]+\))?(?: \[skipped\])?$"
    );
    for line in lines.captures_iter(body) {
        let status = match &line[1] {
            "✓" => Status::Passed,
            "×" => Status::Failed,
            _ => Status::Skipped,
        };
        reading.push(&line[2], status);
    }
    // Files and suites are listed apart from tests, and come first.
    let tests_start =
        regex!(r"⎯ Failed Tests [0-9]+ ⎯").find(body).map_or(body.len(), |heading| heading.start());
    let listed = regex!(r"(?m)^ FAIL  (.+?)(?: \[ .* \])?$").captures_iter(body).map(|line| {
        let status = match line.get_match().start() < tests_start {
            true if line[1].contains(" > ") => Status::Broken,
            true => Status::NotLoaded,
            false => Status::Failed,
        };
        (line[1].to_owned(), status)
    });
    reading.add_failures(listed.collect());
    if body.contains("⎯ Unhandled Errors ⎯") {
        reading.push("an error outside any test", Status::Broken);
    }
    reading
}
