//! Maven Surefire's terminal output, for when its JUnit files are not to be had.

use regex::regex;

use crate::results::reading::{RunnerReport, Status, Tally, number, runs};

pub fn read(text: &str) -> Vec<RunnerReport> {
    let summary = regex!(
        r"(?m)^(?:\[\w+\] )?Tests run: ([0-9]+, Failures: [0-9]+, Errors: [0-9]+, Skipped: [0-9]+)(?:, Flakes: [0-9]+)?$"
    );
    runs(text, summary).map(|(body, counts)| module(body, counts)).collect()
}

fn module(body: &str, counts: &str) -> RunnerReport {
    let mut numbers = regex!("[0-9]+").find_iter(counts).map(|digits| number(digits.as_str()));
    let [run, failures, errors, skipped] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
    let failed = failures.saturating_add(errors);
    let summary = Tally { passed: run.saturating_sub(failed).saturating_sub(skipped), failed, skipped };
    let mut reading = RunnerReport { summary: Some(summary), ..RunnerReport::default() };
    let lines = regex!(r"(?m)^(?:\[ERROR\] )?(\S+)(?: --)? +Time elapsed: .* <<< (?:FAILURE|ERROR)!$")
        .captures_iter(body);
    reading.add_failures(lines.map(|line| (line[1].to_owned(), Status::Failed)).collect());
    reading
}
