//! The commands and the environment that were chosen for a repository.

use std::collections::BTreeMap;

use regex::regex;
use runner_policy::input;
use runner_record::Untrusted;
use runner_record::event::{CommandChoice, CommandKind};
use serde::{Deserialize, Serialize};

use super::ecosystems::python;
use super::step::{self, Step};
use super::{Ecosystem, bash};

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

    /// Each in turn, up to the first failure.
    pub(super) fn in_turn(all: Vec<Self>) -> Option<Self> {
        Self::join(all, bash::chain)
    }

    /// Every one, failing at the end if any failed.
    pub(super) fn each(all: Vec<Self>) -> Option<Self> {
        Self::join(all, bash::each)
    }

    fn join(all: Vec<Self>, join: fn(Vec<String>) -> String) -> Option<Self> {
        let (mut commands, mut sources) = (Vec::new(), Vec::new());
        for one in &all {
            add_new(&mut commands, vec![one.command.as_data().to_owned()]);
            add_new(&mut sources, one.source.as_data().split(", ").collect());
        }
        (!commands.is_empty()).then(|| Self::new(join(commands), sources.join(", ")))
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
    /// The folders of projects that have tests of their own, which `test` does not run.
    pub left_out: Vec<String>,
    /// A test runner's settings tell it to stop at the first failure.
    pub bails: bool,
}

/// The `[commands]` table. An empty string means that there is no such command.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommandOverrides {
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "input::command")]
    pub setup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "input::command")]
    pub build: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "input::command")]
    pub test: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "input::command")]
    pub lint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "input::command")]
    pub format: Option<String>,
}

impl Plan {
    /// One plan that does all that the parts do.
    pub(super) fn joined(parts: Vec<Self>) -> Self {
        let commands =
            |slot: fn(&Self) -> &Option<Chosen>| parts.iter().filter_map(|part| slot(part).clone()).collect();
        let mut plan = Self {
            setup: Chosen::in_turn(commands(|part| &part.setup)),
            load: Chosen::in_turn(commands(|part| &part.load)),
            build: Chosen::in_turn(commands(|part| &part.build)),
            test: Chosen::each(commands(|part| &part.test)),
            lint: Chosen::each(commands(|part| &part.lint)),
            format: Chosen::each(commands(|part| &part.format)),
            ..Self::default()
        };
        for part in parts {
            plan.prepare = plan.prepare.or(part.prepare);
            add_new(&mut plan.ecosystems, part.ecosystems);
            add_new(&mut plan.registries, part.registries);
            add_new(&mut plan.path, part.path);
            add_new(&mut plan.reports, part.reports);
            add_new(&mut plan.left_out, part.left_out);
            plan.bails |= part.bails;
            plan.manifests.extend(part.manifests);
            plan.env.extend(part.env);
            plan.offline_env.extend(part.offline_env);
            plan.test_env.extend(part.test_env);
        }
        plan.manifests.sort();
        plan.manifests.dedup();
        plan
    }

    /// With the given commands in place of the detected ones.
    #[must_use]
    pub fn overridden(mut self, overrides: &CommandOverrides, source: &str) -> Self {
        let CommandOverrides { setup, build, test, lint, format } = overrides;
        if test.is_some() {
            // It would load another command's tests.
            self.load = None;
            self.left_out.clear();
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
        let given = [setup, build, test, lint, format].into_iter().flatten();
        let steps: Vec<_> = given.flat_map(|command| Step::all(command, source)).collect();
        match setup.as_deref().map(str::trim) {
            Some("") => self.skip_setup(),
            Some(own) => self.use_own_setup(own, &steps, source),
            None => self.install_tools_for(&steps, source),
        }
        self
    }

    fn skip_setup(&mut self) {
        self.load = None;
        self.registries.clear();
        // Nothing will make the environment that these name.
        self.env.retain(|_, value| value != python::VENV);
    }

    fn use_own_setup(&mut self, own: &str, steps: &[Step], source: &str) {
        // Detection cannot tell what it installs, or whether it does.
        let mut registries = self.ecosystems.clone();
        add_new(&mut registries, steps.iter().filter_map(Step::ecosystem).collect());
        self.registries = registries.into_iter().filter(|one| one.registry.is_some()).collect();
        if let Some(prepare) = self.prepare.as_ref().filter(|prepare| !own.starts_with(*prepare)) {
            self.setup = Some(Chosen::new(format!("{prepare}\n{own}"), source));
        }
    }

    /// A given command may need a tool that the detected commands did not.
    fn install_tools_for(&mut self, steps: &[Step], source: &str) {
        let Some(detected) = self.setup.clone().filter(|_| self.ecosystems.contains(&python::PYTHON)) else {
            return;
        };
        if let Some(install) = python::install_tools(steps) {
            self.setup = Chosen::in_turn(vec![detected, Chosen::new(install, source)]);
            add_new(&mut self.registries, vec![python::PYTHON]);
        }
    }

    /// Whether a failing test is known to keep later ones from running.
    pub fn stops_at_a_failure(&self) -> bool {
        let test = self.test.as_ref().map_or("", |test| test.command.as_data());
        let goes_on = regex!(r" --(no-bail|no-fail-fast|bail[= ](0|false))\b").is_match(test);
        (self.bails && !goes_on) || step::stops_at_a_failure(test)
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

pub(super) fn add_new<T: PartialEq>(list: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
