//! CMake's test driver.

use regex::regex;

use crate::results::reading::{Reading, Status};

pub fn read(text: &str) -> Vec<Reading> {
    let mut reading = Reading::default();
    for line in regex!(r"(?m)^ *[0-9]+/[0-9]+ Test +#[0-9]+: (.+?) \.* *(?:\*\*\*)?([A-Z].*?) +[0-9.]+ sec$")
        .captures_iter(text)
    {
        let status = match &line[2] {
            "Passed" => Status::Passed,
            "Skipped" | "Not Run (Disabled)" => Status::Skipped,
            _ => Status::Failed,
        };
        reading.push(&line[1], status);
    }
    reading.unfinished = !regex!(r"(?m)^[0-9]+% tests passed").is_match(text);
    if reading.cases.is_empty() { Vec::new() } else { vec![reading] }
}
