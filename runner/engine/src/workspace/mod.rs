//! A repository, set up once, from which a fresh sandbox can be had at any tree.

mod cache;
mod checks;
mod collect;
mod detect;
mod health;
mod install;
mod open;
mod reach;
mod reads;
mod recipe;
mod refusals;
mod registries;
mod remedy;
mod residue;
mod runs;
mod setup;
mod survey;
mod toolchains;
mod track;

pub use cache::{Cache, CachedSetup, Cleared};
pub use checks::Seen;
pub use collect::Collected;
pub use detect::plan;
pub use health::Trouble;
pub use open::open_work_tree;
pub use reach::{reach, with_dependencies};
pub(crate) use recipe::{BY_SETUP_ROLE, Recipe};
pub use runs::{JobRun, Side, Step};
pub use setup::SetupState;
pub use survey::Survey;
pub(crate) use toolchains::best_version;
pub use track::Tracker;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use runner_policy::{Size, Stage};
use runner_record::event::{BugReport, Revision};
use runner_record::log::Log;
use runner_record::{Failure, TreeId};
use runner_sandbox::Launcher;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Semaphore};

use crate::git::{Repo, Rules};
use registries::Registries;
use runner_analysis::project::{CommandOverrides, Given, Machine, Plan};
use setup::Prepared;
use toolchains::Toolchains;

/// Most test runners use every core by themselves.
const MAX_JOBS_AT_ONCE: usize = 4;

#[derive(Debug, Clone, Default)]
pub struct WorkspaceSettings {
    /// The operator's `[commands]`.
    pub commands: CommandOverrides,
    /// The `[commands]` of the repository's own `.runner.toml`, which rank below the operator's.
    pub repo_commands: CommandOverrides,
    pub services: Vec<Service>,
    /// `None` keeps nothing between runs.
    pub cache_dir: Option<PathBuf>,
    /// The cache's size cap; by default [`Cache::DEFAULT_CAP`].
    pub cache_size: Option<Size>,
    /// The tree whose ignore and line-ending rules hold, where that is not the start's.
    pub rules_from: Option<TreeId>,
    /// The paths whose projects are set up. By default the usual ones are.
    pub wanted: Option<Vec<String>>,
    /// What the set-up role is shown.
    pub report: Option<BugReport>,
}

impl WorkspaceSettings {
    fn given(&self) -> Given {
        Given { wanted: self.wanted.clone(), ..Given::default() }
            .overridden(&self.repo_commands, ".runner.toml")
            .overridden(&self.commands, "the configuration")
    }
}

/// A `[[services]]` entry: a server that lives on a sandbox's own loopback.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub command: String,
    /// Tried until it succeeds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<String>,
}

pub struct Workspace {
    repo: Repo,
    launcher: Launcher,
    log: Log,
    /// Its tree differs from its commit's own when the user's uncommitted work is included.
    start: Revision,
    rules: Rules,
    settings: WorkspaceSettings,
    cache: Option<Cache>,
    registries: Registries,
    toolchains: Toolchains,
    /// As detected and configured.
    configured: Plan,
    /// The same, or with the set-up role's commands.
    plan: Plan,
    /// Each finished set-up: the start's by the digest of its manifests, and any other by its tree.
    prepared: Mutex<BTreeMap<String, Arc<Prepared>>>,
    machine: Machine,
    runs: runs::Runs,
    refusals: refusals::Refusals,
    /// Bounds the jobs that run side by side.
    cores: Semaphore,
}

impl Workspace {
    /// Works out the plan.
    pub async fn new(
        repo: Repo,
        launcher: Launcher,
        start: Revision,
        settings: WorkspaceSettings,
        log: Log,
    ) -> Result<Self, Failure> {
        let (configured, machine) = detect::first_plan(&launcher, &repo, &start.tree, &settings).await?;
        let rules = repo.rules(settings.rules_from.as_ref().unwrap_or(&start.tree)).await?;
        let cache = settings.cache_dir.clone().map(|dir| Cache::new(dir, settings.cache_size));
        Ok(Self {
            registries: Registries::new(launcher.clone(), cache.clone(), log.clone()),
            toolchains: Toolchains::default(),
            plan: configured.clone(),
            settings,
            prepared: Mutex::default(),
            runs: runs::Runs::default(),
            refusals: refusals::Refusals::default(),
            cores: Semaphore::new(
                std::thread::available_parallelism().map_or(1, usize::from).min(MAX_JOBS_AT_ONCE),
            ),
            machine,
            repo,
            launcher,
            log,
            start,
            rules,
            cache,
            configured,
        })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The paths that the plan was cut down to, if it was.
    pub fn wanted(&self) -> &[String] {
        self.settings.wanted.as_deref().unwrap_or_default()
    }

    /// Whether a person gave the set-up command.
    pub fn is_setup_given(&self) -> bool {
        self.settings.commands.setup.is_some() || self.settings.repo_commands.setup.is_some()
    }

    /// Whether a person gave the test command.
    pub fn is_test_given(&self) -> bool {
        self.settings.commands.test.is_some() || self.settings.repo_commands.test.is_some()
    }

    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    pub fn start(&self) -> &Revision {
        &self.start
    }

    /// The variables that a stage's commands get from the plan and the operator's package managers.
    fn env(&self, plan: &Plan, stage: Stage) -> BTreeMap<String, String> {
        let mut env = self.toolchains.env();
        env.extend(self.registries.env(&plan.registries));
        env.extend(plan.env.clone());
        if stage != Stage::Setup {
            env.extend(plan.offline_env.clone());
        }
        if !plan.path.is_empty() {
            let rest = env.get("PATH").map_or("$PATH", String::as_str);
            env.insert("PATH".to_owned(), format!("{}:{rest}", plan.path.join(":")));
        }
        env
    }
}

#[cfg(test)]
mod tests;
