//! What set-up found out about the project's tests.

/// Whether the project has tests that the engine can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TestSuite {
    /// There is a test command, though it may fail.
    Known,
    /// With the grounds for saying so.
    Absent(&'static str),
    /// Some files look like tests, and nothing says how to run them.
    Unrunnable,
}
