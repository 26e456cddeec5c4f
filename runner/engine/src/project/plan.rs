//! The commands and the environment that were chosen for a repository.

use std::collections::BTreeMap;

use runner_record::Untrusted;
use runner_record::event::{CommandChoice, CommandKind};
use serde::{Deserialize, Serialize};

use super::Ecosystem;

/// A bash command, to run in the repository's root. Both parts may hold the repository's own text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chosen {
    pub command: Untrusted,
    /// The file that it came from, the configuration, or the set-up role.
    pub source: Untrusted,
}

impl Chosen {
    pub fn new(command: impl Into<String>, source: impl Into<String>) -> Self {
        Self { command: Untrusted::new(command), source: Untrusted::new(source) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    /// Makes a writable place to install into, for set-up commands that detection did not write. It runs
    /// before them, needs no network, and may fail.
    pub prepare: Option<String>,
    pub setup: Option<Chosen>,
    /// Succeeds when the tests load, and runs none.
    pub load: Option<Chosen>,
    /// Runs before `test`, on the same tree.
    pub build: Option<Chosen>,
    pub test: Option<Chosen>,
    pub lint: Option<Chosen>,
    /// Rewrites files.
    pub format: Option<Chosen>,
    /// The main one comes first.
    pub ecosystems: Vec<Ecosystem>,
    /// Those whose registries set-up may need.
    pub registries: Vec<Ecosystem>,
    /// Folders to put before the sandbox's own `PATH`, in every stage.
    pub path: Vec<String>,
    /// For every stage.
    pub env: BTreeMap<String, String>,
    /// Added in every stage but set-up.
    pub offline_env: BTreeMap<String, String>,
    /// Added for the test command alone, so that it gives a result for each test.
    pub test_env: BTreeMap<String, String>,
    /// Bash patterns, with `globstar`, for the JUnit files that the test command writes.
    pub reports: Vec<String>,
    /// The files that set-up depends on. It must run again when one differs.
    pub manifests: Vec<String>,
}

/// The `[commands]` table. An empty string means that there is no such command.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommandOverrides {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
}

impl Plan {
    /// With the given commands in place of the detected ones.
    #[must_use]
    pub fn overridden(mut self, overrides: &CommandOverrides, source: &str) -> Self {
        let CommandOverrides { setup, build, test, lint, format } = overrides;
        if test.is_some() {
            // It would load another command's tests.
            self.load = None;
        }
        let slots = [
            (&mut self.setup, setup),
            (&mut self.build, build),
            (&mut self.test, test),
            (&mut self.lint, lint),
            (&mut self.format, format),
        ];
        for (slot, given) in slots {
            if let Some(command) = given {
                *slot = (!command.trim().is_empty()).then(|| Chosen::new(command, source));
            }
        }
        self
    }

    /// For the log.
    pub fn choices(&self) -> Vec<CommandChoice> {
        let slots = [
            (CommandKind::Setup, &self.setup),
            (CommandKind::Build, &self.build),
            (CommandKind::Test, &self.test),
            (CommandKind::Lint, &self.lint),
            (CommandKind::Format, &self.format),
        ];
        let choice = |(kind, chosen): (_, &Option<Chosen>)| {
            chosen.clone().map(|Chosen { command, source }| CommandChoice { kind, command, source })
        };
        slots.into_iter().filter_map(choice).collect()
    }
}
