//! Any output of tests or lint can be read, a failing command is never green, and nothing vanishes
//! or turns up when it is compared with itself.
#![no_main]

use runner_analysis::results::{compare, compare_lint, parse};
use runner_record::Untrusted;
use runner_record::event::Observation;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = Untrusted::new(String::from_utf8_lossy(bytes));
    let reports = if bytes.starts_with(b"<") { std::slice::from_ref(&text) } else { &[] };
    let exit_code = (bytes.len() % 2) as i32;
    let results = parse(&text, reports, exit_code);
    let _ = (results.counts(), results.ran_tests(), results.failures(), results.trouble());
    assert!(exit_code == 0 || !results.green());
    assert!(compare(&results, &results).vanished.is_empty());

    let (tree, command) = Default::default();
    let lint = Observation { sandbox: 0, tree, command, exit_code, timed_out: false, output: text };
    assert!(compare_lint(&lint, &lint).new.is_empty());
});
