//! What an ecosystem's commands do: which test, lint, install or upload, and which settings they may gain.
//!
//! A *call* here is a program and, where that decides what it does, subcommands or a flag: `cargo test`.

use super::files::RepoFolder;
use super::scripts::ResolvedCommand;

/// The part of an ecosystem that describes its programs.
pub struct Tooling {
    pub runners: &'static [TestRunner],
    /// The calls of its linters, type checkers and formatters.
    pub linters: &'static [&'static str],
    pub autofixes: &'static [Autofix],
    /// Programs that start the program named after them, as `npx` does.
    pub wrappers: &'static [&'static str],
    /// Patterns for the first operands of the commands that install packages where the project finds them.
    pub installs: &'static [&'static str],
    /// The same, for commands that change the machine or the package manager, and so are left out.
    pub machine_changes: &'static [&'static str],
    /// The same, for commands that publish something.
    pub uploads: &'static [&'static str],
    /// Variables that make its runners report each test. Every check gets them, since it may start any runner.
    pub report_env: &'static [(&'static str, &'static str)],
    /// Gives bash that installs the tools which a command in a folder starts, unless an earlier step has.
    pub install_tools: fn(RepoFolder, &ResolvedCommand) -> Vec<String>,
}

/// A test runner, with the settings that make it run once, go on after a failure, and name every test.
#[derive(Debug)]
pub struct TestRunner {
    pub call: &'static str,
    /// Flags to take out.
    pub dropped: &'static [&'static str],
    /// Arguments to add, unless the command has one of the flags beside them.
    pub added: (&'static str, &'static [&'static str]),
    /// Arguments to add where `bails` says that the command's words or its folder's settings stop it at a failure.
    pub against_bail: &'static str,
    pub bails: fn(&[String], RepoFolder) -> bool,
    /// It reads no option after its first operand.
    pub options_first: bool,
    /// How to run only some test files, if it can be told to.
    pub selection: Option<TestSelection>,
}

#[derive(Debug, Clone, Copy)]
pub struct TestSelection {
    pub place: TestPosition,
    /// Gives the argument that picks a file's tests, if the file holds any for this runner.
    pub argument: fn(&str) -> Option<String>,
}

/// Where the chosen tests go in a runner's command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TestPosition {
    /// Before its options, one of which may swallow the words after it.
    First,
    Last,
    /// In place of all its arguments.
    Alone,
}

impl TestRunner {
    pub const fn new(call: &'static str) -> Self {
        let (added, selection) = (("", [].as_slice()), None);
        Self {
            call,
            dropped: &[],
            added,
            against_bail: "",
            bails: |_, _| false,
            options_first: false,
            selection,
        }
    }

    pub const fn dropping(self, dropped: &'static [&'static str]) -> Self {
        Self { dropped, ..self }
    }

    pub const fn adding(self, arguments: &'static str, unless: &'static [&'static str]) -> Self {
        Self { added: (arguments, unless), ..self }
    }

    pub const fn adding_if(
        self,
        bails: fn(&[String], RepoFolder) -> bool,
        against_bail: &'static str,
    ) -> Self {
        Self { bails, against_bail, ..self }
    }

    pub const fn selecting(self, place: TestPosition, argument: fn(&str) -> Option<String>) -> Self {
        Self { selection: Some(TestSelection { place, argument }), ..self }
    }
}

impl PartialEq for TestRunner {
    fn eq(&self, other: &Self) -> bool {
        self.call == other.call
    }
}

impl Eq for TestRunner {}

/// How to turn a linter's check into a command that mends what it finds.
pub struct Autofix {
    pub linters: &'static [&'static str],
    /// Each of these words is replaced by the one beside them, which may be empty.
    pub replaced: (&'static [&'static str], &'static str),
    pub appended: &'static str,
}
