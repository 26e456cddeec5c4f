//! GitHub Actions' step summary.

use std::io::Write;

use runner_record::Failure;

use crate::host::Host;

/// Adds to the step's summary, when there is one. Foreign text in `markdown` must be inert already.
pub fn step_summary(host: &Host, markdown: &str) {
    let Some(path) = host.var("GITHUB_STEP_SUMMARY") else { return };
    let file = std::fs::OpenOptions::new().create(true).append(true).open(path);
    if let Err(error) = file.and_then(|mut file| writeln!(file, "{markdown}")) {
        super::note(format!("note: could not write the step summary: {error}"));
    }
}

pub fn failure_summary(host: &Host, failure: &Failure) {
    let hint =
        failure.hint.as_ref().map(|hint| format!("\nHint: {}\n", hint.for_markdown())).unwrap_or_default();
    step_summary(host, &format!("## Error\n\n{}\n{hint}", failure.message.clipped(6000).for_markdown()));
}
