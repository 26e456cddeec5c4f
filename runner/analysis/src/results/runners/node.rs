//! The `spec` reporter of node:test, which newer versions use in place of TAP.

use regex::regex;

use crate::results::reading::{GroupStack, RunnerReport, Status, Tally, number, runs};

pub fn read(text: &str) -> Vec<RunnerReport> {
    let summary =
        regex!(r"(?m)^(ℹ tests [0-9]+\n(?:ℹ .*\n)+)(?:\n✖ failing tests:\n(?:(?:test at .*\n.*| .*|)\n)*)?");
    runs(text, summary).map(|(body, counts)| run(body, counts)).collect()
}

fn run(body: &str, counts: &str) -> RunnerReport {
    let count = |keys: &[&str]| {
        let found = regex!(r"(\w+) ([0-9]+)").captures_iter(counts).filter(|found| keys.contains(&&found[1]));
        found.map(|found| number(&found[2])).fold(0, u32::saturating_add)
    };
    let summary = Tally {
        passed: count(&["pass"]),
        failed: count(&["fail", "cancelled"]),
        skipped: count(&["skipped", "todo"]),
    };
    let mut reading = RunnerReport { summary: Some(summary), all_named: true, ..RunnerReport::default() };
    let mut outline = GroupStack::default();
    // What a test printed may stand in front of its result.
    let timed = regex!(r"( *)([▶✔✖﹣⚠]) (.*)( \([0-9.]+ms\))( # .*)?$");
    let untimed = regex!(r"^( *)([▶✔✖﹣⚠]) (.*?)( # (?:SKIP|TODO).*)?$");
    for line in body.lines() {
        let result = timed.captures(line);
        let is_timed = result.is_some();
        let Some(found) = result.or_else(|| untimed.captures(line)) else { continue };
        let (indent, mark, title) = (found[1].len(), &found[2], &found[3]);
        let is_skipped = found.get(if is_timed { 5 } else { 4 }).is_some();
        if mark == "▶" && !is_timed {
            outline.enter(indent, title);
            continue;
        }
        let is_group = outline.closes(indent, title);
        let name = outline.name(indent, title);
        let is_file = regex!(r"^\S+\.[cm]?[jt]s$").is_match(title);
        let inner_failed =
            || reading.cases.iter().any(|case| case.status.is_failure() && case.name.starts_with(&name));
        match mark {
            "✖" if is_group && inner_failed() => {}
            "✖" if !is_skipped && is_group => reading.push(name, Status::Broken),
            "✖" if !is_skipped => {
                reading.push(name, if is_file { Status::NotLoaded } else { Status::Failed })
            }
            _ if is_group => {}
            _ => reading.push(name, if is_skipped { Status::Skipped } else { Status::Passed }),
        }
    }
    reading
}
