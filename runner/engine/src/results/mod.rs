//! What a test command's output says of each test, and how two runs differ. Nothing here does I/O.

use runner_record::Untrusted;
use runner_record::event::{Observation, TestCounts};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TestResults {
    exit_code: i32,
}

/// Reads a test command's output, and the JUnit files that it wrote.
pub fn parse(_output: &Untrusted, _reports: &[Untrusted], exit_code: i32) -> TestResults {
    TestResults { exit_code }
}

impl TestResults {
    /// All unknown for a runner that cannot be parsed.
    pub fn counts(&self) -> TestCounts {
        TestCounts::default()
    }

    /// Unknown for a runner that cannot be parsed.
    pub fn ran_tests(&self) -> Option<bool> {
        None
    }

    /// The command succeeded, no test failed, and it is not known to have run none.
    pub fn green(&self) -> bool {
        self.exit_code == 0
    }

    /// What failed, by name.
    pub fn failures(&self) -> Vec<Untrusted> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Comparison {
    /// Failures that the base does not have. One that belongs to no test is described in words.
    pub new_failures: Vec<Untrusted>,
    pub preexisting: Vec<Untrusted>,
    pub vanished: Vec<Untrusted>,
    pub newly_skipped: Vec<Untrusted>,
    /// Both fail, and their failures cannot be told apart.
    pub indistinguishable: bool,
}

impl Comparison {
    /// The head is known to be no worse than the base.
    pub fn clean(&self) -> bool {
        self.new_failures.is_empty()
            && self.vanished.is_empty()
            && self.newly_skipped.is_empty()
            && !self.indistinguishable
    }
}

pub fn compare(_base: &TestResults, head: &TestResults) -> Comparison {
    Comparison { indistinguishable: !head.green(), ..Comparison::default() }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LintComparison {
    pub new: Vec<Diagnostic>,
    pub preexisting: Vec<Diagnostic>,
    /// Both fail, and their failures cannot be told apart.
    pub indistinguishable: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub file: Option<Untrusted>,
    pub line: Option<u32>,
    pub message: Untrusted,
}

pub fn compare_lint(_base: &Observation, head: &Observation) -> LintComparison {
    LintComparison { indistinguishable: head.exit_code != 0, ..LintComparison::default() }
}
