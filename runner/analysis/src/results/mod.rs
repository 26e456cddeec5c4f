//! What a test command's output says of each test, and how two runs differ. Nothing here does I/O.
//!
//! Repository code writes that output, so it can only make a verdict worse: no line outranks an exit code.

mod compare;
mod lint;
mod parts;
mod reading;
mod runners;
#[cfg(test)]
mod tests;

use regex::regex;
use runner_record::Untrusted;
use runner_record::event::TestCounts;

pub use self::compare::{Comparison, compare};
pub use self::lint::{Diagnostic, LintComparison, compare_lint};
use self::parts::FailedParts;
pub use self::parts::failure_mark;
pub use self::reading::Status;
use self::reading::{Case, Tally};

/// How much of the tests' output, and of their reports together, is parsed.
pub const PARSED_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TestResults {
    exit_code: i32,
    cases: Vec<Case>,
    /// As the runners count: some count assertions. None if no runner was recognised.
    tally: Option<Tally>,
    /// Tests that a summary counts, and that no line names.
    unnamed: Tally,
    /// Results may be missing from the middle.
    clipped: bool,
    crashed_in_test: bool,
    /// Why the command failed, where no failed test is the reason.
    trouble: Option<&'static str>,
    failed_parts: FailedParts,
}

/// Reads a test command's output, and the JUnit files that it wrote.
pub fn parse(output: &Untrusted, reports: &[Untrusted], exit_code: i32) -> TestResults {
    let text = plain(output.as_data());
    let (from_reports, from_text) = runners::read(&text, reports);
    let clipped =
        regex!(r"(?m)^\[… .* cut …\]$").is_match(&text) && (from_reports.is_empty() || !from_text.is_empty());
    let mut results = TestResults {
        exit_code,
        cases: Vec::new(),
        tally: None,
        unnamed: Tally::default(),
        clipped,
        crashed_in_test: false,
        trouble: None,
        failed_parts: FailedParts::read(&text),
    };
    let mut unfinished = false;
    for reading in from_reports.into_iter().chain(from_text) {
        results.tally = Some(results.tally.unwrap_or_default() + reading.tally());
        results.unnamed = results.unnamed + reading.unnamed();
        unfinished |= reading.unfinished;
        results.crashed_in_test |= reading.crashed_in_test;
        results.cases.extend(reading.cases);
    }
    if results.tally.is_none() && !clipped && says_no_tests(&text) {
        results.tally = Some(Tally::default());
    }
    results.trouble = results.find_trouble(&text, unfinished && !clipped);
    results
}

impl TestResults {
    /// All unknown for a runner that cannot be parsed, or when results were cut from the output.
    pub fn counts(&self) -> TestCounts {
        let Some(Tally { passed, failed, skipped }) = self.tally.filter(|_| !self.clipped) else {
            return TestCounts::default();
        };
        TestCounts {
            passed: Some(passed),
            failed: Some(failed),
            skipped: Some(skipped),
            ..TestCounts::default()
        }
    }

    /// Unknown for a runner that cannot be parsed. A test that is skipped, or cannot load, has not run.
    pub fn ran_tests(&self) -> Option<bool> {
        let failed = self.unnamed.failed > 0 || self.cases.iter().any(|case| case.status == Status::Failed);
        self.tally.map(|tally| tally.passed > 0 || failed)
    }

    /// No test started, or the code did not compile and no test failed.
    pub fn failed_before_any_test(&self) -> bool {
        let some_test_failed = self.cases.iter().any(|case| case.status == Status::Failed);
        self.ran_tests() == Some(false) && !self.crashed_in_test
            || self.trouble == Some(DOES_NOT_COMPILE) && !some_test_failed
    }

    /// The command succeeded, no test failed, and it is not known to have run none.
    pub fn green(&self) -> bool {
        self.exit_code == 0 && self.trouble.is_none() && !self.any_failed() && self.ran_tests() != Some(false)
    }

    /// Each test that the output names. Names may repeat.
    pub fn cases(&self) -> impl Iterator<Item = (&str, Status)> {
        self.cases.iter().map(|case| (case.name.as_str(), case.status))
    }

    /// What failed, by name. A failure that belongs to no test is described in words.
    pub fn failures(&self) -> Vec<Untrusted> {
        let failed = self.cases.iter().filter(|case| case.status.is_failure());
        let mut failures: Vec<_> = failed.map(|case| Untrusted::new(&case.name)).collect();
        failures.extend((self.unnamed.failed > 0).then(|| unnamed(self.unnamed.failed)));
        failures.extend(self.trouble());
        if failures.is_empty() && self.ran_tests() == Some(false) {
            failures.push(Untrusted::new(NO_TESTS));
        }
        failures
    }

    /// Why the command failed, where no failed test is the reason.
    pub fn trouble(&self) -> Option<Untrusted> {
        self.trouble
            .map(|why| Untrusted::new(format!("the test command (exit code {}): {why}", self.exit_code)))
    }

    fn any_failed(&self) -> bool {
        self.tally.is_some_and(|tally| tally.failed > 0)
            || self.cases.iter().any(|case| case.status.is_failure())
    }

    fn find_trouble(&self, text: &str, unfinished: bool) -> Option<&'static str> {
        let coverage = regex!(
            r"(?m)Coverage for .* does not meet|coverage threshold .* not met|^FAIL Required test coverage|Coverage failure: "
        );
        let compiler =
            regex!(r"(?m)^error: could not compile|COMPILATION ERROR|Compilation failed;|\[build failed\]$");
        // mocha exits with the number of its failures.
        let counts_failures =
            self.tally.is_some_and(|tally| i64::from(tally.failed) == i64::from(self.exit_code));
        if unfinished {
            Some("the runner stopped before its last test")
        } else if self.exit_code == 0 {
            None
        } else if compiler.is_match(text) {
            Some(DOES_NOT_COMPILE)
        } else if stopped_at_a_failure(text) {
            Some("the runner stopped at its first failures, and left other tests out")
        } else if coverage.is_match(text) {
            Some("coverage is below the project's threshold")
        } else if !(1..124).contains(&self.exit_code) && !counts_failures {
            Some("it was killed, or a program is missing")
        } else if self.tally.is_none() {
            Some("it failed, and its output names no test")
        } else {
            (!self.any_failed()).then_some("it failed, though no test did")
        }
    }
}

const DOES_NOT_COMPILE: &str = "the code does not compile";
const NO_TESTS: &str = "the test command ran no test";

fn unnamed(count: u32) -> Untrusted {
    Untrusted::new(format!("{count} that the output does not name"))
}

/// pytest under `-x`, cargo without `--no-fail-fast`, and Maven where a module needs one that failed.
fn stopped_at_a_failure(text: &str) -> bool {
    regex!(r"(?m)^!+ stopping after [0-9]+ failures? !+$|^\[INFO\] .* SKIPPED$").is_match(text)
        || regex!(r"(?m)^error: test failed, to rerun pass").is_match(text)
            && !regex!(r"(?m)^error: [0-9]+ targets? failed").is_match(text)
}

/// Runners that stop this early print no summary.
fn says_no_tests(text: &str) -> bool {
    regex!(
        r"(?mi)^(error: |\[INFO\] )?(no tests? (were |files )?(found|ran|to run|specified)|no test files found|could not compile)|\[no test(s to run| files)\]$|^> Task \S*:test NO-SOURCE|^make: (Nothing to be done for .(test|check)|.(tests?|check). is up to date)"
    )
    .is_match(text)
        // One Go package with no tests says nothing of the others.
        && !regex!(r"(?m)^(ok  |FAIL)\t\S+\t\S+$").is_match(text)
}

/// With no colours or other terminal escape sequences.
pub fn without_escapes(output: &str) -> std::borrow::Cow<'_, str> {
    if !output.contains('\x1b') {
        return output.into();
    }
    regex!(r"\x1b(\[[0-9;?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|\([A-Z0-9])").replace_all(output, "")
}

/// As a terminal would leave it: with no colours, and with only the last text that was drawn on each line.
fn plain(output: &str) -> String {
    let text = without_escapes(output);
    // The label that a workspace tool puts before each package's output.
    let text = regex!(r"(?m)^[\w@./-]+[ :]test(:\w+)?: ").replace_all(&text, "");
    let mut plain = String::with_capacity(text.len());
    for line in text.lines() {
        plain.push_str(line.trim_end().rsplit('\r').next().unwrap_or(""));
        plain.push('\n');
    }
    plain
}
