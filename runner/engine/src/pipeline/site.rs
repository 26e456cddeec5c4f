//! Opening a run's workspace for the projects that its work is about, and again when the work reaches others.

use runner_analysis::project::Plan;
use runner_record::event::{BugReport, Phase, Revision};
use runner_record::log::Log;
use runner_record::{Failure, TreeId, Untrusted};
use runner_sandbox::Launcher;

use super::gates::Checks;
use super::{Halt, Pipeline, set_up};
use crate::git::Repo;
use crate::settings::Settings;
use crate::workspace::{self, PlannedWorkspace, affected_paths, with_dependencies};

/// All that a workspace is opened from.
pub struct Site {
    pub repo: Repo,
    /// The tree that the checks compare with. `runner test` has none.
    pub base_tree: Option<TreeId>,
    pub start: Revision,
    pub settings: Settings,
    pub log: Log,
}

impl Site {
    /// For the usual projects. It is not yet set up.
    pub async fn open(&self) -> Result<PlannedWorkspace, Failure> {
        self.open_wanting(None, &self.plan(None).await?).await
    }

    /// For the projects that the change up to `tree` reaches. With no change yet, for those that `report` names.
    pub async fn open_for(&self, tree: &TreeId, report: &BugReport) -> Result<PlannedWorkspace, Failure> {
        let usual = self.plan(None).await?;
        let parts = &usual.parts;
        let Some(base) = self.base_tree.as_ref().filter(|_| !parts.projects.is_empty()) else {
            return self.open_wanting(None, &usual).await;
        };
        let mut paths = affected_paths(&self.repo, parts, base, tree).await?;
        if self.start.tree == *base {
            let text = format!("{}\n{}", report.title.as_data(), report.body.as_data());
            paths.extend(parts.named_in(&text, &self.repo.files(base).await?));
        }
        if paths.is_empty() {
            paths.extend(parts.projects.iter().filter(|it| it.is_usual).map(|it| it.dir.clone()));
        }
        self.open_with(paths, &usual).await
    }

    async fn open_with(&self, paths: Vec<String>, known: &Plan) -> Result<PlannedWorkspace, Failure> {
        let wanted = Some(with_dependencies(&self.repo, &known.parts, &self.start.tree, paths).await?);
        self.open_wanting(wanted.clone(), &self.plan(wanted).await?).await
    }

    async fn plan(&self, wanted: Option<Vec<String>>) -> Result<Plan, Failure> {
        let settings = workspace::WorkspaceSettings { wanted, ..self.settings.workspace.clone() };
        workspace::plan(&self.repo, &self.start.tree, &settings, &self.settings.sandbox).await
    }

    async fn open_wanting(
        &self,
        wanted: Option<Vec<String>>,
        plan: &Plan,
    ) -> Result<PlannedWorkspace, Failure> {
        let Self { repo, start, settings, log, .. } = self;
        let chosen = workspace::WorkspaceSettings { wanted, ..settings.workspace.clone() };
        let sandbox = crate::images::choose_backend(settings.sandbox.clone(), plan, log).await?;
        let launcher = Launcher::new(sandbox, log.clone()).await?;
        PlannedWorkspace::new(repo.clone(), launcher, start.clone(), plan.clone(), chosen, log.clone()).await
    }
}

impl Pipeline {
    /// Sets up what the head's change reaches.
    pub(super) async fn follow_change(&mut self) -> Result<(), Halt> {
        let paths = self.in_time(self.checks.reach(&self.history.head().tree)).await?;
        self.widen(paths).await
    }

    /// Sets up what a model's words name.
    pub(super) async fn follow_words(&mut self, words: &Untrusted) -> Result<(), Halt> {
        let workspace = &self.checks.workspace;
        if workspace.plan().left_out.is_empty() {
            return Ok(());
        }
        let files = workspace.repo().files(&workspace.start().tree).await?;
        self.widen(workspace.plan().parts.named_in(words.as_data(), &files)).await
    }

    /// Goes on in a new workspace, if some of `paths` lie in a project that is not set up.
    async fn widen(&mut self, mut paths: Vec<String>) -> Result<(), Halt> {
        let old = self.checks.clone();
        let plan = old.workspace.plan();
        let new: Vec<_> = (plan.parts.projects.iter())
            .filter(|project| !project.is_set_up && paths.iter().any(|path| project.holds(path)))
            .map(|project| project.dir.as_str())
            .collect();
        if new.is_empty() {
            return Ok(());
        }
        self.base_checks.shutdown().await;
        let super::Context { site, agent, log, job, report, skipped, interruption, .. } = &self.context;
        log.notice(format!("the work reaches {}, so set-up runs again", new.join(", ")));
        paths.extend_from_slice(old.workspace.settings().wanted.as_deref().unwrap_or_default());
        let preparing = async { set_up(site.open_with(paths, plan).await?, agent, site).await };
        let (workspace, suite) = super::in_time(agent, interruption, Box::pin(preparing)).await?;
        let base = &self.history.base().tree;
        self.checks = Checks::new(workspace, *job, base, report.clone(), suite, skipped.clone()).into();
        self.phase = Some(Phase::Setup);
        Ok(())
    }
}
