//! Feeding detection from a tree, and telling when set-up must run again.

use std::collections::BTreeSet;

use runner_analysis::project::{self, Files, Given, MAX_FILE_BYTES, Machine, Plan};
use runner_record::{Failure, TreeId, sha256};
use runner_sandbox::Launcher;

use super::setup::Prepared;
use super::{Workspace, WorkspaceSettings};
use crate::git::{Entry, Mode, Repo};

/// Each pass reads the scripts that the last one came upon.
const MAX_PASSES: usize = 6;

/// The plan for `tree`: detected, under the repository's own commands, under the operator's.
pub async fn plan(repo: &Repo, tree: &TreeId, settings: &WorkspaceSettings) -> Result<Plan, Failure> {
    detect(repo, tree, &settings.given(), &Machine::default()).await
}

async fn detect(repo: &Repo, tree: &TreeId, given: &Given, machine: &Machine) -> Result<Plan, Failure> {
    let (entries, paths) = (repo.entries(tree).await?, repo.files(tree).await?);
    let (mut wanted, mut files) = (project::wanted(&paths), Files::new(paths));
    let mut passes = 0;
    loop {
        let contents = repo.read_within(tree, &wanted, MAX_FILE_BYTES).await?;
        for (path, bytes) in wanted.into_iter().zip(contents) {
            let is_file =
                Entry::find(&entries, path.as_bytes()).is_some_and(|entry| entry.mode != Mode::Link);
            files.contents.insert(
                path,
                runner_policy::input::decode_lossy(&bytes.filter(|_| is_file).unwrap_or_default()),
            );
        }
        let plan = project::detect(&files, repo.subfolder(), given, machine);
        (wanted, passes) = (files.take_asked(), passes + 1);
        if wanted.is_empty() || passes == MAX_PASSES {
            return Ok(plan);
        }
    }
}

/// The plan for the sandboxes that `launcher` starts, and what it was told of them.
pub(super) async fn first_plan(
    launcher: &Launcher,
    repo: &Repo,
    tree: &TreeId,
    settings: &WorkspaceSettings,
) -> Result<(Plan, Machine), Failure> {
    let machine = Machine { workdir: launcher.workdir().to_owned(), ..Machine::default() };
    let plan = plan_on(launcher, repo, tree, &settings.given(), &machine).await?;
    Ok((plan, machine))
}

/// A prepared image has its dependencies installed already, so only a set-up that the operator asked for runs.
pub(super) async fn plan_on(
    launcher: &Launcher,
    repo: &Repo,
    tree: &TreeId,
    given: &Given,
    machine: &Machine,
) -> Result<Plan, Failure> {
    let mut plan = detect(repo, tree, given, machine).await?;
    if launcher.settings().seed_from_image {
        let asked = given.setup.as_ref().filter(|setup| setup.source.as_data() != ".runner.toml");
        plan.prepare = None;
        plan.setup.retain(|step| asked.is_some_and(|asked| asked.source == step.check.source));
        if plan.setup.is_empty() {
            plan.registries.clear();
        }
    }
    Ok(plan)
}

impl Workspace {
    /// The plan by which `tree` is set up anew, unless `first`, the start's set-up, serves it too. `digest` is
    /// that of the start's manifests.
    pub(super) async fn plan_to_repeat(
        &self,
        tree: &TreeId,
        first: &Prepared,
        digest: &str,
    ) -> Result<Option<Plan>, Failure> {
        let is_edited = digest != manifest_digest(&self.repo, &self.plan, tree).await?
            || self.has_read(first, tree).await?;
        if !is_edited && !self.gains_a_manifest(tree).await? {
            return Ok(None);
        }
        let plan = self.plan_to_set_up(tree).await?;
        Ok((!plan.setup.is_empty() && (is_edited || plan.setup != self.plan.setup)).then_some(plan))
    }

    /// The jobs that `tree`'s own files call for, unless the plan was made from those.
    pub async fn jobs_of(&self, tree: &TreeId) -> Result<Option<Vec<project::Job>>, Failure> {
        if *tree == self.start.tree || self.plan != self.configured {
            return Ok(None);
        }
        Ok(Some(plan_on(&self.launcher, &self.repo, tree, &self.settings.given(), &self.machine).await?.jobs))
    }

    /// Whether a set-up read a file in which `tree` differs from its own.
    pub(super) async fn has_read(&self, prepared: &Prepared, tree: &TreeId) -> Result<bool, Failure> {
        let (changed, entries) =
            (self.repo.differences(&prepared.tree, tree).await?, self.repo.entries(&prepared.tree).await?);
        Ok(!self.plan.setup.is_empty()
            && changed.iter().any(|(path, _)| prepared.residue.reads.include(&path.lossy(), &entries)))
    }

    /// Whether `tree` has a new file, such as a first `requirements.txt`, that may call for another set-up.
    async fn gains_a_manifest(&self, tree: &TreeId) -> Result<bool, Failure> {
        let (before, after) = (self.repo.entries(&self.start.tree).await?, self.repo.entries(tree).await?);
        let mut added = after.iter().filter(|entry| Entry::find(&before, entry.path.as_bytes()).is_none());
        Ok(added.any(|entry| project::may_name_commands(&entry.path.lossy())))
    }

    /// The plan with the set-up that `tree`'s own manifests call for, such as that of a first dependency.
    /// The other commands stay, so that no change chooses how it is tested.
    async fn plan_to_set_up(&self, tree: &TreeId) -> Result<Plan, Failure> {
        let own = plan_on(&self.launcher, &self.repo, tree, &self.settings.given(), &self.machine).await?;
        let is_by_role = self.plan != self.configured;
        // Another ecosystem would need another image, and would open another registry.
        if is_by_role || own.setup.is_empty() || own.ecosystems != self.plan.ecosystems {
            return Ok(self.plan.clone());
        }
        Ok(Plan { setup: own.setup, registries: own.registries, ..self.plan.clone() })
    }
}

/// Changes when a file that set-up depends on does: a detected manifest, or a script or list that the
/// set-up command names.
pub(super) async fn manifest_digest(repo: &Repo, plan: &Plan, tree: &TreeId) -> Result<String, Failure> {
    let installs = plan.setup.iter().filter(|step| step.need != project::Need::Prefetch);
    let separates = |c: char| c.is_whitespace() || "\"'`;&|()<>=".contains(c);
    let named = installs
        .flat_map(|step| step.check.script.split(separates))
        .map(|word| word.trim_start_matches("./"));
    let paths: BTreeSet<_> = plan.manifests.iter().map(String::as_str).chain(named).collect();
    let entries = repo.entries(tree).await?;
    let line = |path: &str| Some(format!("{} {path}\0", Entry::find(&entries, path.as_bytes())?.id));
    Ok(sha256(paths.into_iter().filter_map(line).collect::<String>().as_bytes()))
}
