//! Any log can be opened, shown and judged. Anybody can compute the hash chain, so the input's lines are put
//! into a real run's log, after as many events as the first byte says, and the chain is made anew.
#![no_main]

use std::sync::LazyLock;

use runner_record::log::{self, LogEntry};
use runner_record::{Run, observer, sha256};
use runner_report::Page;

static HONEST: LazyLock<Vec<LogEntry>> = LazyLock::new(|| {
    let lines = include_str!("../../tests/fixtures/run-v1/events.jsonl").lines();
    let is_brief = |line: &&str| !line.contains(r#""type":"command_"#) && !line.contains(r#""type":"tool_"#);
    lines.filter(is_brief).map(|line| serde_json::from_str(line).unwrap()).collect()
});

fn chained(entries: impl Iterator<Item = LogEntry>) -> String {
    let (mut text, mut hash) = (String::new(), String::new());
    for (entry, seq) in entries.zip(0..) {
        let mut line = serde_json::to_string(&LogEntry { seq, ..entry }).unwrap();
        line.pop();
        hash = sha256(format!("{hash}{line}").as_bytes());
        text += &format!("{line},\"hash\":\"{hash}\"}}\n");
    }
    text
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&place, lines)) = bytes.split_first() else { return };
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join(log::FILE_NAME);
    std::fs::write(&file, lines).unwrap();
    let raw = log::read(dir.path()).unwrap();
    assert!(raw.damage.is_some() || raw.entries.len() == lines.split_inclusive(|&b| b == b'\n').count());

    let forged = lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    let forged: Vec<LogEntry> = forged.collect();
    if forged.is_empty() {
        return;
    }
    let (before, after) = HONEST.split_at(usize::from(place) % HONEST.len());
    std::fs::write(&file, chained(before.iter().cloned().chain(forged).chain(after.to_vec()))).unwrap();
    let Ok(run) = Run::open(dir.path()) else { return };
    let rule_results =
        observer::verify(dir.path(), &observer::Options::new(runner_analysis::verdict::RULES)).unwrap();
    let page = Page { run: &run, patch: lines, rule_results: &rule_results, comparison: None }.render();
    assert!(page.matches("<script").count() <= 1);
    let _ = run.pull_request_markdown("");
    for shown in [run.result().to_json(), run.summary_markdown()] {
        assert!(!shown.contains('\x1b'));
    }
});
