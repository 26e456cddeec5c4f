//! Feeding detection from a tree, and telling when set-up must run again.

use std::collections::BTreeSet;

use runner_record::{Failure, sha256};
use runner_sandbox::Launcher;

use super::{Workspace, WorkspaceSettings};
use crate::git::{Entry, Mode, Repo};
use runner_analysis::project::{self, Files, MAX_FILE_BYTES, Plan};

/// The commands for `tree`: detected, then the repository's own, then the operator's.
pub async fn plan(repo: &Repo, tree: &str, settings: &WorkspaceSettings) -> Result<Plan, Failure> {
    let (entries, paths) = (repo.entries(tree).await?, repo.files(tree).await?);
    let mut wanted = project::wanted(&paths);
    wanted
        .retain(|path| Entry::find(&entries, path.as_bytes()).is_some_and(|entry| entry.mode != Mode::Link));
    let contents = repo.read_within(tree, &wanted, MAX_FILE_BYTES).await?;
    let contents = (wanted.into_iter().zip(contents))
        .filter_map(|(path, bytes)| Some((path, runner_policy::input::decode_lossy(&bytes?))));
    let files = Files { contents: contents.collect(), paths };
    let detected = project::detect(&files, repo.subfolder());
    Ok(detected
        .overridden(&settings.repo_commands, ".runner.toml")
        .overridden(&settings.commands, "the configuration"))
}

/// [`plan`], for the sandboxes that `launcher` starts.
pub(super) async fn plan_on(
    launcher: &Launcher,
    repo: &Repo,
    tree: &str,
    settings: &WorkspaceSettings,
) -> Result<Plan, Failure> {
    let plan = plan(repo, tree, settings).await?;
    Ok(if launcher.settings().seed_from_image { for_prepared_image(plan, settings) } else { plan })
}

impl Workspace {
    /// The plan by which `tree` is set up anew, unless the start's set-up serves it too. `digest` is that of
    /// the start's manifests.
    pub(super) async fn plan_to_repeat(&self, tree: &str, digest: &str) -> Result<Option<Plan>, Failure> {
        let is_edited = digest != manifest_digest(&self.repo, &self.plan, tree).await?;
        if !is_edited && !self.gains_a_manifest(tree).await? {
            return Ok(None);
        }
        let plan = self.plan_to_set_up(tree).await?;
        Ok((plan.setup.is_some() && (is_edited || plan.setup != self.plan.setup)).then_some(plan))
    }

    /// Whether `tree` has a new file, such as a first `requirements.txt`, that may call for another set-up.
    async fn gains_a_manifest(&self, tree: &str) -> Result<bool, Failure> {
        let (before, after) = (self.repo.entries(&self.start.tree).await?, self.repo.entries(tree).await?);
        let mut added = after.iter().filter(|entry| Entry::find(&before, entry.path.as_bytes()).is_none());
        Ok(added.any(|entry| project::may_name_commands(&entry.path.lossy())))
    }

    /// The plan with the set-up that `tree`'s own manifests call for, such as that of a first dependency.
    /// The other commands stay, so that no change chooses how it is tested.
    async fn plan_to_set_up(&self, tree: &str) -> Result<Plan, Failure> {
        let own = plan_on(&self.launcher, &self.repo, tree, &self.settings).await?;
        let is_by_role = self.plan != self.configured;
        // Another ecosystem would need another image, and would open another registry.
        if is_by_role || own.setup.is_none() || own.ecosystems != self.plan.ecosystems {
            return Ok(self.plan.clone());
        }
        Ok(Plan { setup: own.setup, registries: own.registries, ..self.plan.clone() })
    }
}

/// A prepared image has its dependencies installed already, so only a set-up that was asked for runs.
fn for_prepared_image(mut plan: Plan, settings: &WorkspaceSettings) -> Plan {
    plan.prepare = None;
    plan.setup = settings
        .commands
        .setup
        .as_ref()
        .filter(|command| !command.trim().is_empty())
        .map(|command| project::Chosen::new(command, "the configuration"));
    if plan.setup.is_none() {
        plan.registries.clear();
    }
    plan
}

/// Changes when a file that set-up depends on does: a detected manifest, or a script or list that the
/// set-up command names.
pub(super) async fn manifest_digest(repo: &Repo, plan: &Plan, tree: &str) -> Result<String, Failure> {
    let setup = plan.setup.as_ref().map_or("", |setup| setup.command.as_data());
    let separates = |c: char| c.is_whitespace() || "\"'`;&|()<>=".contains(c);
    let named = setup.split(separates).map(|word| word.trim_start_matches("./"));
    let paths: BTreeSet<_> = plan.manifests.iter().map(String::as_str).chain(named).collect();
    let entries = repo.entries(tree).await?;
    let line = |path: &str| Some(format!("{} {path}\0", Entry::find(&entries, path.as_bytes())?.id));
    Ok(sha256(paths.into_iter().filter_map(line).collect::<String>().as_bytes()))
}
