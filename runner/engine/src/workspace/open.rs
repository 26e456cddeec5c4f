//! Fresh sandboxes, each at a given tree.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use runner_policy::Stage;
use runner_record::log::Log;
use runner_record::{Failure, TreeId};
use runner_sandbox::{Change, Command, Launcher, Sandbox, Scratch, Start};

use super::residue::Residue;
use super::{Cache, Service, Workspace, WorkspaceSettings};
use crate::git::{Repo, WorkTree};

impl Workspace {
    /// A fresh sandbox at `tree`, with the dependencies installed and the services up. Set-up runs again
    /// first if `tree` differs in a file that it read.
    pub async fn open(&self, tree: &TreeId, stage: Stage, purpose: &str) -> Result<Sandbox, Failure> {
        let mut sandbox = self.open_bare(tree, stage, purpose).await?;
        self.start_services(&mut sandbox).await?;
        sandbox.mark().await?;
        Ok(sandbox)
    }

    /// With no services, and no mark to collect changes from.
    pub(super) async fn open_bare(
        &self,
        tree: &TreeId,
        stage: Stage,
        purpose: &str,
    ) -> Result<Sandbox, Failure> {
        let prepared = self.prepared_for(tree).await?;
        let (from, env) =
            (prepared.snapshot.clone().or(self.toolchains.snapshot()), self.env(&self.plan, stage));
        let start = Start { tree: Some(tree.clone()), from, env, ..Start::new(stage, purpose) };
        let mut sandbox = self.launcher.start(start).await?;
        if let (None, Some(checkout)) = (&prepared.snapshot, &prepared.scratch) {
            sandbox.copy_in(checkout.path()).await?;
        }
        self.move_to(&mut sandbox, &prepared.tree, tree, &prepared.residue).await?;
        Ok(sandbox)
    }

    /// For the set-up role: the starting tree with nothing installed, and the set-up stage's network.
    pub async fn open_for_setup(&self) -> Result<Sandbox, Failure> {
        let mut ecosystems = [&self.configured.ecosystems[..], &self.configured.registries].concat();
        ecosystems.extend(self.registries.mirrored());
        self.registries.learn(&ecosystems).await?;
        let (tree, mut env) = (&self.start.tree, self.registries.env(&ecosystems));
        env.extend(self.env(&self.configured, Stage::Setup));
        let from = self.toolchains.snapshot();
        let start = Start { tree: Some(tree.clone()), from, env, ..Start::new(Stage::Setup, "set-up role") };
        let mut sandbox = self.launcher.start(start).await?;
        self.fill(&mut sandbox, &self.repo.resolve(&self.start.commit).await?.tree, tree).await?;
        self.registries.configure(&mut sandbox, &ecosystems).await?;
        if let Some(prepare) = &self.configured.prepare {
            sandbox.run(Command::shell(prepare)).await?;
        }
        // The role may be about to install a service's program, so one that fails to start is no error yet.
        if let Err(failure) = self.start_services(&mut sandbox).await {
            self.log.notice(failure.message.as_data());
        }
        Ok(sandbox)
    }

    /// The starting commit, checked out on the host, for a project that has no snapshot to hold its history.
    pub(super) async fn check_out(&self) -> Result<Scratch, Failure> {
        let repo = self.repo.keeping(self.cache.as_ref().map(Cache::histories));
        check_out(&repo.at(&self.start.commit).await?, &self.log).await
    }

    /// Puts the repository, at `tree`, into a sandbox that does not hold it yet.
    pub(super) async fn fill(
        &self,
        sandbox: &mut Sandbox,
        committed: &TreeId,
        tree: &TreeId,
    ) -> Result<(), Failure> {
        sandbox.copy_in(check_out(&self.repo.at(&self.start.commit).await?, &self.log).await?.path()).await?;
        self.move_to(sandbox, committed, tree, &Residue::default()).await
    }

    /// Swaps an older commit's `.git` for the starting commit's.
    pub(super) async fn replace_history(&self, sandbox: &mut Sandbox) -> Result<(), Failure> {
        let history = self.repo.scratch()?;
        self.repo.write_history(&self.start, history.path()).await?;
        sandbox.run(Command::argv(["rm", "-rf", ".git"])).await?;
        sandbox.copy_in(history.path()).await
    }

    /// Applies the difference between two trees. Where set-up rewrote a file too, both edits are kept if
    /// they don't collide.
    pub(super) async fn move_to(
        &self,
        sandbox: &mut Sandbox,
        from: &TreeId,
        to: &TreeId,
        residue: &Residue,
    ) -> Result<(), Failure> {
        let mut changes = self.repo.changes(from, to).await?;
        if changes.0.is_empty() {
            return Ok(());
        }
        let shared: Vec<_> =
            changes.0.keys().filter(|path| residue.rewritten.contains(path.as_bytes())).cloned().collect();
        if !shared.is_empty() {
            let mut as_set_up = sandbox.read_changes(&shared).await?;
            self.rules.store(from, &mut as_set_up).await?;
            for (path, as_set_up) in as_set_up.0 {
                if let (Change::File { bytes: as_set_up, .. }, Some(Change::File { bytes, .. })) =
                    (as_set_up, changes.0.get_mut(&path))
                    && let Some(original) = self.repo.read(from, path.as_bytes()).await?
                    && let Some(merged) = self.repo.merge_text(&original, &as_set_up, bytes).await?
                {
                    *bytes = merged;
                }
            }
        }
        self.rules.check_out(&mut changes).await?;
        sandbox.apply(&changes).await
    }

    pub(super) async fn start_services(&self, sandbox: &mut Sandbox) -> Result<(), Failure> {
        start_services(sandbox, &self.settings.services).await
    }
}

/// A sandbox with the user's files as they are now, tracked and unignored, and nothing installed. A
/// repository with no work tree gives its head's files.
pub async fn open_work_tree(
    repo: &Repo,
    launcher: &Launcher,
    settings: &WorkspaceSettings,
    log: &Log,
) -> Result<Sandbox, Failure> {
    let cache = settings.cache_dir.clone().map(|dir| Cache::new(dir, settings.cache_size));
    let repo = &repo.keeping(cache.as_ref().map(Cache::histories));
    let stage = async {
        if !repo.has_work_tree() {
            return Ok((check_out(repo, log).await?, None));
        }
        let (history, head) = (repo.scratch()?, repo.head());
        let ((), files) =
            tokio::try_join!(repo.write_history(&head, history.path()), repo.work_tree_files())?;
        if let Some(files) = &files {
            repo.excuse_absent(files, history.path()).await?;
        }
        Ok((history, files))
    };
    let (mut sandbox, (staged, files)) =
        tokio::try_join!(launcher.start(Start::new(Stage::Agent, "exec")), stage)?;
    sandbox.copy_in(staged.path()).await?;
    if let Some(WorkTree { root, paths, .. }) = files {
        let paths = paths.iter().map(|path| OsStr::from_bytes(path.as_bytes()).into()).collect();
        // The staged folder is deleted while the files travel.
        tokio::join!(sandbox.copy_paths_in(root, paths), async { drop(staged) }).0?;
    }
    start_services(&mut sandbox, &settings.services).await?;
    Ok(sandbox)
}

async fn check_out(repo: &Repo, log: &Log) -> Result<Scratch, Failure> {
    let folder = repo.scratch()?;
    let missing = repo.check_out(&repo.head(), folder.path()).await?;
    if !missing.is_empty() {
        log.notice(format!(
            "these submodules are empty in the sandbox: {}. If the tests need them, run `git submodule update \
             --init --recursive` in a clone, and give that to --repo",
            missing.join(", ")
        ));
    }
    Ok(folder)
}

async fn start_services(sandbox: &mut Sandbox, services: &[Service]) -> Result<(), Failure> {
    for service in services {
        sandbox.start_service(&service.command, service.ready.as_deref()).await?;
    }
    Ok(())
}
