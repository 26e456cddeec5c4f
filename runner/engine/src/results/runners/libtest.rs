//! Rust's built-in harness, with a reading for each test binary.

use regex::regex;

use crate::results::reading::{Reading, Status, Tally};

pub fn read(text: &str) -> Vec<Reading> {
    let mut readings = Vec::new();
    let (mut binary, mut start) = ("", None);
    let marks = regex!(
        r"(?m)^ +(?:Running .*/([\w-]+)-[0-9a-f]{16}\)?|(Doc-tests .*))$|^(running) [0-9]+ tests?$|^test result: \w+\. (.*)"
    );
    for mark in marks.captures_iter(text) {
        let whole = mark.get_match();
        if let Some(name) = mark.get(1).or(mark.get(2)) {
            binary = name.as_str();
        } else if mark.get(3).is_some() {
            readings.extend(start.map(|(binary, from)| one_binary(binary, &text[from..whole.start()], None)));
            start = Some((binary, whole.end()));
        } else if let Some((binary, from)) = start.take() {
            let summary = mark.get(4).map(|counts| Tally::from_summary(counts.as_str()));
            readings.push(one_binary(binary, &text[from..whole.start()], summary));
        }
    }
    readings.extend(start.map(|(binary, from)| one_binary(binary, &text[from..], None)));
    readings
}

fn one_binary(binary: &str, body: &str, summary: Option<Tally>) -> Reading {
    let mut reading = Reading { summary, unfinished: summary.is_none(), ..Reading::default() };
    let name = |test: &str| {
        // A doctest's line moves with any edit above it.
        let test = regex!(r" \(line [0-9]+\)( - [a-z ]+)?$| - should panic.*").replace(test, "");
        if binary.is_empty() || binary.starts_with("Doc-tests") {
            test.into_owned()
        } else {
            format!("{binary}: {test}")
        }
    };
    // After this heading comes what the tests themselves printed.
    let (progress, closing) = body.split_once("\nfailures:\n").unwrap_or((body, ""));
    for line in regex!(r"(?m)^test (.+?) \.\.\. (ok|FAILED|ignored)\b").captures_iter(progress) {
        let status = match &line[2] {
            "ok" => Status::Passed,
            "FAILED" => Status::Failed,
            _ => Status::Skipped,
        };
        reading.push(name(&line[1]), status);
    }
    let listed = closing.rsplit_once("\nfailures:\n").map_or("", |(_, listed)| listed).lines();
    reading.add_failures(
        listed
            .filter_map(|line| line.strip_prefix("    "))
            .map(|test| (name(test), Status::Failed))
            .collect(),
    );
    reading
}
