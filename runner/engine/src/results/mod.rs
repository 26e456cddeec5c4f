//! Reads what a test runner or a linter printed.
