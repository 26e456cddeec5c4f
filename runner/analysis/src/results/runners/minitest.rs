//! Ruby's minitest. It names the tests that pass only under `-v`.

use regex::regex;

use crate::results::reading::{RunnerReport, Status, Tally, number, runs};

pub fn read(text: &str) -> Vec<RunnerReport> {
    let summary =
        regex!(r"(?m)^([0-9]+ runs, [0-9]+ assertions, [0-9]+ failures, [0-9]+ errors, [0-9]+ skips)$");
    runs(text, summary).map(|(body, summary)| run(body, summary)).collect()
}

fn run(body: &str, summary: &str) -> RunnerReport {
    let counts: Vec<_> = summary.split(' ').step_by(2).map(number).collect();
    let [total, _, failures, errors, skipped] = counts[..] else { return RunnerReport::default() };
    let failed = failures.saturating_add(errors);
    let passed = total.saturating_sub(failed).saturating_sub(skipped);
    let mut reading =
        RunnerReport { summary: Some(Tally { passed, failed, skipped }), ..RunnerReport::default() };

    let (progress, closing) = body.rsplit_once("\nFinished in ").unwrap_or((body, ""));
    // A test's own output can come between its name and its result.
    let result =
        regex!(r"(?m)^(\S.*#test_.*?) = [0-9.]+ s = ([.FES])$|^(\S.*?#test_.*?) = |[0-9.]+ s = ([.FES])$");
    let mut started = None;
    for found in result.captures_iter(progress) {
        started = found.get(1).or(found.get(3)).or(started);
        if let Some(mark) = found.get(2).or(found.get(4))
            && let Some(name) = started.take()
        {
            let status = match mark.as_str() {
                "." => Status::Passed,
                "S" => Status::Skipped,
                _ => Status::Failed,
            };
            reading.push(name.as_str(), status);
        }
    }
    let listed = regex!(r"(?m)^(?: *[0-9]+\) )?(?:Failure|Error):\n(.*#.*?)(?: \[.*:[0-9]+\])?:$")
        .captures_iter(closing);
    reading.add_failures(listed.map(|found| (found[1].to_owned(), Status::Failed)).collect());
    reading
}
