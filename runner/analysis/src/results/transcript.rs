//! A check's output, taken as it streams, in bounded memory and with no result lost to a loud test.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::bytes::Regex;
use runner_record::Untrusted;

use super::PARSED_BYTES;

/// Up to here everything is kept.
const WHOLE_BYTES: usize = 2 << 20;
/// Past that, this many lines are kept on each side of a line that may be a result.
const CONTEXT_LINES: usize = 8;
/// And this much of each end of a long line.
const LINE_END_BYTES: usize = 2000;

static MAY_BE_A_RESULT: LazyLock<Regex> = LazyLock::new(|| {
    let marks = r#"(?-u)ok [0-9-]|^\s*ok\b|\.\.\.( |\r?$)|--- (PASS|FAIL|SKIP)|=== RUN|^\W*(PASS|FAIL|OK)|PASSED|FAILED|SKIPPED|XFAIL|^ERROR:|^={4}|1\.\.[0-9]|^TAP |^Bail out|^# (\w+ +[0-9]|SKIP)|^Ran [0-9]|^running [0-9]|^test |  Running |Doc-tests|^skipped |expected failure|[0-9] (pass|fail|pend|skip|total)|#test_| s = [.FES]$|^Finished in |^  [0-9]+ tests? |Test +#|Tests run:|</?test|"Action"|^error|^failures:|^ +(-|[0-9]+\)) |\S\.\w+[:(][0-9]+[:,]|^\s+[0-9]+:[0-9]+ |(?u:[✓√✔✕✘─×✖○✎﹣⚠▶↓ℹ●⎯])"#;
    Regex::new(marks).expect("a valid pattern")
});

#[derive(Default)]
pub struct Transcript {
    kept: Vec<u8>,
    line: Vec<u8>,
    /// How many lines have passed since the last that may be a result.
    quiet: usize,
    /// The latest of those, kept in case a result follows.
    held: VecDeque<Vec<u8>>,
    cut: bool,
}

impl Transcript {
    pub fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            let length = self.line.len();
            if self.kept.len() + length > WHOLE_BYTES && length > 2 * LINE_END_BYTES {
                self.line.drain(LINE_END_BYTES..length - LINE_END_BYTES);
            }
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    /// The text, and whether it may lack a result.
    pub fn finish(mut self) -> (Untrusted, bool) {
        self.kept.extend(self.held.into_iter().flatten().chain(self.line));
        (Untrusted::from_bytes(&self.kept), self.cut)
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let matters = self.kept.len() < WHOLE_BYTES || MAY_BE_A_RESULT.is_match(line.trim_ascii_end());
        self.quiet = if matters { 0 } else { self.quiet + 1 };
        self.held.push_back(line);
        self.cut |= matters && self.kept.len() > PARSED_BYTES;
        if self.quiet <= CONTEXT_LINES && !self.cut {
            self.kept.extend(self.held.drain(..).flatten());
        } else if self.held.len() > CONTEXT_LINES {
            self.held.pop_front();
        }
    }
}
