//! jest, with or without `--verbose`.

use regex::regex;

use crate::results::reading::{GroupStack, RunnerReport, Status, Tally, runs};
use crate::text::indent;

pub fn read(text: &str) -> Vec<RunnerReport> {
    runs(text, regex!(r"(?m)^Test Suites: .*\nTests: +(.* total)$"))
        .map(|(body, counts)| run(body, counts))
        .collect()
}

fn run(body: &str, counts: &str) -> RunnerReport {
    let mut reading = RunnerReport { summary: Some(Tally::from_summary(counts)), ..RunnerReport::default() };
    let (mut file, mut outline, mut listed) = ("", None, Vec::new());
    for line in body.split("Summary of all failing tests").next().unwrap_or("").lines() {
        if let Some(heading) =
            regex!(r"^ ?(?:PASS|FAIL) +(?:\./)?(.+?)(?: \([0-9.]+ ?m?s.*\))?$").captures(line)
        {
            (file, outline) = (heading.get(1).map_or("", |name| name.as_str()), Some(GroupStack::default()));
        } else if let Some(title) = line.strip_prefix("  ● ") {
            outline = None;
            match title {
                "Console" => {}
                _ if title.starts_with(" Cannot log after tests are done") => {}
                "Test suite failed to run" => listed.push((file.to_owned(), Status::NotLoaded)),
                _ => listed.push((format!("{file} > {}", title.replace(" › ", " > ")), Status::Failed)),
            }
        } else if let Some(groups) = outline.as_mut().filter(|_| line.starts_with("  ")) {
            match regex!(r"^ +([✓√✕×]|○ skipped|✎ todo) (.*?)( \([0-9.]+ ?m?s\))?$").captures(line)
            {
                Some(test) => {
                    let status = match &test[1] {
                        "✓" | "√" => Status::Passed,
                        "✕" | "×" => Status::Failed,
                        _ => Status::Skipped,
                    };
                    reading.push(format!("{file} > {}", groups.name(indent(line), &test[2])), status);
                }
                // The last line of a title that has several carries the test's duration.
                None => groups.enter(indent(line), &regex!(r" \([0-9.]+ ?m?s\)$").replace(line.trim(), "")),
            }
        } else {
            outline = None;
        }
    }
    reading.add_failures(listed);
    reading
}
