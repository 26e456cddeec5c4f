//! cargo-nextest.

use std::collections::BTreeMap;

use regex::regex;

use crate::results::reading::{RunnerReport, Status, Tally, runs};

pub fn read(text: &str) -> Vec<RunnerReport> {
    runs(text, regex!(r"(?m)^ +Summary \[[ 0-9.]+s\] ([0-9/]+ tests? run: .*)"))
        .map(|(body, counts)| run(body, counts))
        .collect()
}

fn run(body: &str, counts: &str) -> RunnerReport {
    let lines = regex!(
        r"(?m)^ +(?:TRY [0-9]+ )?(PASS|LEAK|SKIP|FAIL|TIMEOUT|ABORT|SIG[A-Z]+) \[[ 0-9.s]+\] (?:\([^)]*\) )?(.+)"
    );
    // Of several tries, the last one stands.
    let mut statuses = BTreeMap::new();
    for line in lines.captures_iter(body.rsplit("    Starting ").next().unwrap_or(body)) {
        let status = match &line[1] {
            "PASS" | "LEAK" => Status::Passed,
            "SKIP" => Status::Skipped,
            _ => Status::Failed,
        };
        statuses.insert(line[2].to_owned(), status);
    }
    let unfinished = regex!(r"^[0-9]+/").is_match(counts);
    let mut reading =
        RunnerReport { summary: Some(Tally::from_summary(counts)), unfinished, ..RunnerReport::default() };
    statuses.into_iter().for_each(|(name, status)| reading.push(name, status));
    reading
}
