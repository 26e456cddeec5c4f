//! AVA's own reporter.

use std::collections::HashSet;

use regex::regex;

use crate::results::reading::{RunnerReport, Status, Tally, number, runs};

const MAX_MESSAGE_WORDS: usize = 100;

pub fn read(text: &str) -> Vec<RunnerReport> {
    let summary = regex!(r"(?m)^  ─\n\n((?:  [0-9]+ (?:tests?|hooks?|known|uncaught|unhandled) .*\n)+)");
    runs(text, summary).map(|(body, counts)| run(body, counts)).collect()
}

fn run(body: &str, counts: &str) -> RunnerReport {
    let count = |words: &[&str]| {
        let found = regex!(r"([0-9]+) (?:tests? )?(\w+)").captures_iter(counts);
        found
            .filter(|found| words.contains(&&found[2]))
            .map(|found| number(&found[1]))
            .fold(0, u32::saturating_add)
    };
    let mut report = RunnerReport { unfinished: count(&["remained"]) > 0, ..RunnerReport::default() };
    let (results, details) = body.rsplit_once("\n  ─\n").unwrap_or((body, ""));
    // A failure's line goes on with its message, and its details are headed by its title alone.
    let headings: HashSet<_> = details.lines().map(str::trim).collect();
    let title = |line: &str| {
        let mut starts = line.rmatch_indices(' ').map(|(at, _)| &line[..at]).take(MAX_MESSAGE_WORDS);
        starts.find(|start| !headings.contains(line) && headings.contains(start)).unwrap_or(line).to_owned()
    };
    let result = regex!(
        r"(?m)^  (✔ \[expected fail\]|✔|✘ \[[a-z ]+\]:|✘|- \[skip\]|- \[todo\]) (.*?)( \([0-9.hms ]+\))?$"
    );
    for found in result.captures_iter(results) {
        let file = regex!(r"^(\S+) exited ").captures(&found[2]);
        match (&found[1], file) {
            ("✔", _) => report.push(&found[2], Status::Passed),
            ("✘", Some(file)) => report.push(&file[1], Status::NotLoaded),
            ("✘", None) => report.push(&found[2], Status::Broken),
            (mark, _) if mark.starts_with('✘') => report.push(title(&found[2]), Status::Failed),
            _ => report.push(&found[2], Status::Skipped),
        }
    }
    // Once a test has failed, the summary leaves out those that passed.
    let passed = count(&["passed"]).max(report.tally().passed);
    report.summary =
        Some(Tally { passed, failed: count(&["failed"]), skipped: count(&["skipped", "todo", "known"]) });
    report
}
