//! A repository, set up once, from which a fresh sandbox can be had at any tree.
//!
//! Each part builds on the one before it:
//! - [`ProjectSetup`] installs the toolchains and the dependencies, and keeps the result as snapshots.
//! - [`Sandboxes`] opens a sandbox from the right snapshot, with a given tree in it.
//! - [`CheckRunner`] runs the project's checks in such sandboxes, and remembers their results.
//! - [`ChangeCollector`] turns what changed in one of them into a tree.

mod affected;
mod cache;
mod check_result;
mod checkout;
mod checks;
mod collect;
mod context;
mod detect;
mod format;
mod recipe_trial;
mod sandboxes;
mod settings;
mod setup;
#[cfg(test)]
mod tests;

pub use affected::{affected_paths, with_dependencies};
pub use cache::{Cache, CachedSetup, Cleared};
pub use check_result::CheckResult;
pub use checks::{BrokenTests, CheckRunner, JobCheck, JobRun, Side, SplitJob, closest_checks};
pub use collect::{ChangeCollector, Collected};
pub use detect::plan;
pub use format::run_formatters;
pub use recipe_trial::try_recipe;
pub use sandboxes::{Sandboxes, open_work_tree};
pub use settings::{Service, WorkspaceSettings};
pub(crate) use setup::best_version;
pub use setup::{ProjectSetup, SetupRecipe, SetupState};

use std::sync::Arc;

use runner_analysis::project::Plan;
use runner_record::Failure;
use runner_record::event::Revision;
use runner_record::log::Log;
use runner_sandbox::Launcher;

use crate::git::Repo;
use context::WorkspaceContext;

/// A workspace whose commands are known, and in which nothing has run yet.
pub struct PlannedWorkspace {
    context: Arc<WorkspaceContext>,
    plan: Plan,
    /// An earlier run's recipe, to use in place of any that the cache holds.
    pub recipe: Option<SetupRecipe>,
}

impl PlannedWorkspace {
    /// `plan` is what [`plan`] gives for the tree of `start`, under the same settings.
    pub async fn new(
        repo: Repo,
        launcher: Launcher,
        start: Revision,
        plan: Plan,
        settings: WorkspaceSettings,
        log: Log,
    ) -> Result<Self, Failure> {
        let rules = repo.rules(settings.rules_from.as_ref().unwrap_or(&start.tree)).await?;
        let cache = Cache::of(&settings);
        let context = Arc::new(WorkspaceContext { repo, launcher, log, start, rules, settings, cache });
        Ok(Self { context, plan, recipe: None })
    }

    /// Installs the dependencies, or takes them from the cache, and logs the commands in force. A failing
    /// set-up command is no error: the state tells of it, and sandboxes start from as far as it got.
    pub async fn set_up(self) -> Result<Workspace, Failure> {
        let setup = Box::pin(ProjectSetup::new(self.context, self.plan, self.recipe)).await?;
        setup.state().await?;
        Ok(Workspace::new(setup))
    }
}

/// A project that has been set up.
pub struct Workspace {
    checks: CheckRunner,
}

impl Workspace {
    fn new(setup: ProjectSetup) -> Self {
        Self { checks: CheckRunner::new(Sandboxes { setup }) }
    }

    pub fn setup(&self) -> &ProjectSetup {
        &self.sandboxes().setup
    }

    pub fn sandboxes(&self) -> &Sandboxes {
        &self.checks.sandboxes
    }

    pub fn checks(&self) -> &CheckRunner {
        &self.checks
    }

    /// The commands in force, which are the set-up role's where it gave some.
    pub fn plan(&self) -> &Plan {
        &self.setup().plan
    }

    pub fn repo(&self) -> &Repo {
        &self.setup().context.repo
    }

    pub fn start(&self) -> &Revision {
        &self.setup().context.start
    }

    pub fn settings(&self) -> &WorkspaceSettings {
        &self.setup().context.settings
    }
}
