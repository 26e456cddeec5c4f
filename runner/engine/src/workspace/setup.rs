//! Installing a project's dependencies once, and keeping the result.

use std::collections::BTreeMap;
use std::sync::Arc;

use runner_policy::Stage;
use runner_record::event::{Event, Observation, Refusal, SetupResult};
use runner_record::{Failure, TreeId, sha256};
use runner_sandbox::{Command, Sandbox, Scratch, Snapshot, Start};
use serde::{Deserialize, Serialize};

use super::Seen;
use super::Workspace;
use super::cache::{CachedSetup, KEY_CHARS};
use super::detect::manifest_digest;
use super::install::ENVIRONMENTS;
use super::reads::Reads;
use super::residue::Residue;
use crate::git::Mode;
use runner_analysis::project::{Need, Plan, SetupStep};

/// Below this many files, copying a checkout into each sandbox costs less than making a snapshot of it.
const SNAPSHOT_FROM_FILES: usize = 2000;

/// How far set-up got.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SetupState {
    /// Every step that is required succeeded.
    pub installed: bool,
    /// Unknown when the test runner has no way to load tests without running them.
    pub tests_load: Option<bool>,
    /// It was taken from an earlier run.
    pub cached: bool,
    /// The command that failed, with its output.
    pub failure: Option<Observation>,
    /// The script of each step that installs, and how it ended.
    pub steps: Vec<(String, Seen)>,
    /// What the policy refused the step that failed set-up, or else the optional steps that failed.
    #[serde(default)]
    pub refusals: Vec<Refusal>,
    /// Of the toolchains, as they answered in the repository once it was set up.
    #[serde(default)]
    pub versions: BTreeMap<String, String>,
}

impl SetupState {
    pub(super) fn nothing_to_do() -> Self {
        let (failure, steps, refusals, versions) = Default::default();
        Self { installed: true, tests_load: None, cached: false, failure, steps, refusals, versions }
    }

    /// As a later run finds it, in whose log its sandbox never started.
    pub(super) fn into_cached(mut self) -> Self {
        self.steps.iter_mut().for_each(|(_, seen)| seen.run.sandbox = None);
        Self { cached: true, ..self }
    }

    /// Whether earlier steps have done the work of one that stands by for them.
    pub(super) fn has_done(&self, step: &SetupStep) -> bool {
        let passed = |script| self.steps.iter().any(|(own, seen)| own == script && seen.run.exit_code == 0);
        !step.unless.is_empty() && step.unless.iter().all(passed)
    }

    /// Nothing is known to stand in the tests' way.
    pub fn ready(&self) -> bool {
        self.installed && self.tests_load != Some(false)
    }
}

/// What fresh sandboxes start from.
pub(super) struct Prepared {
    /// `None` when there was nothing to install, and `scratch` holds a plain checkout.
    pub snapshot: Option<Snapshot>,
    pub scratch: Option<Scratch>,
    pub tree: TreeId,
    pub residue: Residue,
    pub state: SetupState,
}

impl Workspace {
    /// Installs the dependencies, or takes them from the cache, and logs the commands in force. A failing
    /// set-up command is no error: the state tells of it, and sandboxes start from as far as it got.
    pub async fn set_up(&mut self) -> Result<SetupState, Failure> {
        let attributes = self.repo.read(&self.start.tree, b".gitattributes").await?.unwrap_or_default();
        if String::from_utf8_lossy(&attributes).contains("filter=lfs") {
            self.log.notice(
                "files in Git LFS are only pointers in the sandbox, so tests that read them will fail",
            );
        }
        self.provide_toolchains().await?;
        self.recall_recipe().await?;
        self.log.append(Event::CommandsChosen { choices: self.plan.choices() });
        self.setup_state().await
    }

    /// How far the starting tree's set-up got.
    pub async fn setup_state(&self) -> Result<SetupState, Failure> {
        self.setup_state_at(&self.start.tree).await
    }

    pub async fn setup_state_at(&self, tree: &TreeId) -> Result<SetupState, Failure> {
        Ok(self.prepared_for(tree).await?.state.clone())
    }

    /// The set-up that suits `tree`, made now if there is none yet.
    pub(super) async fn prepared_for(&self, tree: &TreeId) -> Result<Arc<Prepared>, Failure> {
        let mut all = self.prepared.lock().await;
        if let Some(prepared) = all.get(tree.as_str()) {
            return Ok(Arc::clone(prepared));
        }
        let digest = manifest_digest(&self.repo, &self.plan, &self.start.tree).await?;
        let first = match all.get(&digest) {
            Some(first) => Arc::clone(first),
            // Boxed, to keep set-up's large future out of every caller's.
            None => self.logged(Box::pin(self.prepare(&digest)).await?, &self.start.tree, false),
        };
        all.insert(digest.clone(), Arc::clone(&first));
        // A repeated set-up may run any file that a model wrote. Shared with a later tree, it would carry in
        // what that tree's patch no longer shows, so it serves its own tree alone.
        let prepared = match self.plan_to_repeat(tree, &first, &digest).await? {
            Some(plan) => self.logged(Box::pin(self.prepare_again(&plan, tree, &first)).await?, tree, true),
            None => first,
        };
        all.insert(tree.to_string(), Arc::clone(&prepared));
        Ok(prepared)
    }

    fn logged(&self, prepared: Prepared, tree: &TreeId, repeated: bool) -> Arc<Prepared> {
        let SetupState { installed, tests_load, cached, .. } = prepared.state;
        let (tree, toolchains) = (tree.clone(), self.toolchains_used(&prepared.state));
        self.log.append(Event::SetupFinished(SetupResult {
            tree,
            installed,
            tests_load,
            cached,
            repeated,
            toolchains,
        }));
        Arc::new(prepared)
    }

    /// A model may have written the files that it reads, so what it installs is never cached.
    async fn prepare_again(&self, plan: &Plan, tree: &TreeId, first: &Prepared) -> Result<Prepared, Failure> {
        self.log.notice("a file that set-up reads differs, so set-up runs again for this tree");
        let committed = self.repo.resolve(&self.start.commit).await?.tree;
        // A package manager installs the project anew when it is asked again, so its downloads can be kept. Any
        // other script may find its own old output and leave it there, so it starts from nothing.
        let is_detected =
            !self.is_setup_given() && self.plan == self.configured && plan.setup == self.plan.setup;
        let digest = async |tree| manifest_digest(&self.repo, plan, tree).await;
        if is_detected && first.state.installed && digest(tree).await? == digest(&first.tree).await? {
            let prepared = self.reinstall(plan, tree, first).await?;
            if prepared.state.steps.iter().map(|(_, seen)| seen.run.exit_code).eq(first
                .state
                .steps
                .iter()
                .map(|(_, seen)| seen.run.exit_code))
            {
                return Ok(prepared);
            }
        }
        self.install(plan, &committed, tree, None, None).await
    }

    /// Runs the installs again on top of `first`, less all that it built in the work tree.
    async fn reinstall(&self, plan: &Plan, tree: &TreeId, first: &Prepared) -> Result<Prepared, Failure> {
        let mut sandbox = self.open_to_install(plan, tree, first.snapshot.clone()).await?;
        let kept = ENVIRONMENTS.map(|name| format!("-e {name}")).join(" ");
        sandbox.run_unlogged(&Command::shell(format!("git clean -qfdx {kept}"))).await?;
        let mut residue = first.residue.clone();
        self.move_to(&mut sandbox, &first.tree, tree, &residue).await?;
        sandbox.mark().await?;
        let mut state = self.run_installs(plan, &mut sandbox, tree).await?;
        self.load_tests(plan, &mut sandbox, tree, &mut state).await?;
        state.versions = self.toolchain_versions(&mut sandbox).await?;
        residue.note(&sandbox.changed_paths().await?, &self.repo, &self.rules, tree).await?;
        self.keep_for_this_run(sandbox, tree, residue, state).await
    }

    async fn open_to_install(
        &self,
        plan: &Plan,
        tree: &TreeId,
        from: Option<Snapshot>,
    ) -> Result<Sandbox, Failure> {
        if !plan.setup.is_empty() {
            self.registries.learn(&plan.registries).await?;
        }
        let (tree, env) = (Some(tree.clone()), self.env(plan, Stage::Setup));
        let from = from.or(self.toolchains.snapshot());
        self.launcher.start(Start { tree, from, env, ..Start::new(Stage::Setup, "set-up") }).await
    }

    async fn prepare(&self, digest: &str) -> Result<Prepared, Failure> {
        let committed = self.repo.resolve(&self.start.commit).await?.tree;
        let runs_nothing = self.plan.setup.is_empty() && self.plan.load.is_empty();
        let small = self.repo.entries(&committed).await?.len() < SNAPSHOT_FROM_FILES;
        if runs_nothing && small && !self.launcher.settings().seed_from_image {
            let scratch = Some(self.check_out().await?);
            let (residue, state) = (Residue::default(), SetupState::nothing_to_do());
            return Ok(Prepared { snapshot: None, scratch, tree: committed, residue, state });
        }
        let as_committed = digest == manifest_digest(&self.repo, &self.plan, &committed).await?;
        let tree = if as_committed { &committed } else { &self.start.tree };
        self.reuse_or_install(&committed, tree).await
    }

    async fn reuse_or_install(&self, committed: &TreeId, tree: &TreeId) -> Result<Prepared, Failure> {
        let plan = &self.plan;
        let Some(cache) = &self.cache else { return self.install(plan, committed, tree, None, None).await };
        let key = self.cache_key(plan, tree).await?;
        // Runs that start together install once, and the others wait for it.
        let _turn = match cache.take_turn(&key, &self.log).await {
            Ok(turn) => turn,
            Err(error) => {
                self.log.notice(format!("the cache cannot be used, so set-up will not be kept: {error}"));
                return self.install(plan, committed, tree, None, None).await;
            }
        };
        let entries = cache.setups_for(&key);
        let same = entries.iter().filter(|entry| entry.commit == self.start.commit && entry.tree == *tree);
        if let Some(prepared) = same.filter_map(|entry| cache.open(entry)).next() {
            return Ok(prepared);
        }
        if let Some(older) = self.warm_start(&entries, tree).await? {
            let prepared = self.install(plan, committed, tree, Some(&older), Some(&key)).await?;
            if prepared.state.ready()
                || prepared.state.tests_load == older.state.tests_load && prepared.state.installed
            {
                return Ok(prepared);
            }
            cache.forget(prepared);
        }
        self.install(plan, committed, tree, None, Some(&key)).await
    }

    /// An ancestor's set-up. No other commit's will do: its build products could show later work, or come
    /// from a branch that nobody has vetted. Nor will one that read a file which has changed since.
    async fn warm_start(&self, entries: &[CachedSetup], tree: &TreeId) -> Result<Option<Prepared>, Failure> {
        for entry in entries.iter().filter(|entry| entry.committed) {
            if !self.repo.is_ancestor(&entry.commit, &self.start.commit).await? {
                continue;
            }
            let differences = self.repo.differences(&entry.tree, tree).await?;
            if differences.iter().all(|(_, new)| new.as_ref().is_none_or(|new| new.mode != Mode::Submodule)) {
                let Some(older) = self.cache.as_ref().and_then(|cache| cache.open(entry)) else { continue };
                return Ok((!self.has_read(&older, tree).await?).then_some(older));
            }
        }
        Ok(None)
    }

    /// Runs set-up on `tree` and takes a snapshot, which is cached under `key` if it installed.
    async fn install(
        &self,
        plan: &Plan,
        committed: &TreeId,
        tree: &TreeId,
        older: Option<&Prepared>,
        key: Option<&str>,
    ) -> Result<Prepared, Failure> {
        let mut sandbox =
            self.open_to_install(plan, tree, older.and_then(|older| older.snapshot.clone())).await?;
        let mut residue = Residue::default();
        match older {
            Some(older) => {
                residue = older.residue.clone();
                self.replace_history(&mut sandbox).await?;
                self.move_to(&mut sandbox, &older.tree, tree, &residue).await?;
            }
            None => self.fill(&mut sandbox, committed, tree).await?,
        }
        if !plan.setup.is_empty() {
            self.registries.configure(&mut sandbox, &plan.registries).await?;
        }
        // On top of an older set-up, the same files are read as were then.
        let (entries, is_watched) =
            (self.repo.entries(tree).await?, older.is_none() && !plan.setup.is_empty());
        if is_watched {
            Reads::start(&mut sandbox, &entries).await?;
        }
        sandbox.mark().await?;
        let mut state = self.run_installs(plan, &mut sandbox, tree).await?;
        if is_watched {
            residue.reads = Reads::finish(&mut sandbox, &entries).await?;
        }
        if plan.setup.iter().any(|step| step.need == Need::Prefetch) {
            residue.note(&sandbox.changed_paths().await?, &self.repo, &self.rules, tree).await?;
            self.prefetch(plan, &mut sandbox).await?;
        }
        self.load_tests(plan, &mut sandbox, tree, &mut state).await?;
        if state.tests_load == Some(false) && plan.setup.iter().any(|step| state.has_done(step)) {
            // CI's install lacked something, perhaps a step that cannot run here.
            sandbox.close().await;
            let mut whole = plan.clone();
            whole.setup.iter_mut().for_each(|step| step.unless.clear());
            return Box::pin(self.install(&whole, committed, tree, older, key)).await;
        }
        state.versions = self.toolchain_versions(&mut sandbox).await?;
        residue.note(&sandbox.changed_paths().await?, &self.repo, &self.rules, tree).await?;

        let conclusive = state.installed && state.failure.as_ref().is_none_or(|failure| !failure.timed_out);
        if let (Some(cache), Some(key), true) = (&self.cache, key, conclusive) {
            let entry = CachedSetup::new(
                key,
                self.repo.location(),
                &self.start.commit,
                tree,
                tree == committed,
                residue,
                state,
            );
            return cache.keep(entry, sandbox).await;
        }
        self.keep_for_this_run(sandbox, tree, residue, state).await
    }

    async fn keep_for_this_run(
        &self,
        sandbox: Sandbox,
        tree: &TreeId,
        residue: Residue,
        state: SetupState,
    ) -> Result<Prepared, Failure> {
        let scratch = self.repo.scratch()?;
        let snapshot = sandbox.snapshot(&scratch.path().join("snapshot")).await?;
        Ok(Prepared { snapshot: Some(snapshot), scratch: Some(scratch), tree: tree.clone(), residue, state })
    }

    /// Everything but the commit that decides what set-up leaves behind.
    pub(super) async fn cache_key(&self, plan: &Plan, tree: &TreeId) -> Result<String, Failure> {
        let steps: Vec<_> = plan.setup.iter().map(|step| (&step.check.script, &step.check.env)).collect();
        let commands = (steps, plan.load.iter().map(|load| load.script()).collect::<Vec<_>>());
        let inputs = serde_json::json!([
            env!("CARGO_PKG_VERSION"),
            (self.repo.location(), self.repo.subfolder(), manifest_digest(&self.repo, plan, tree).await?),
            (
                self.launcher.fingerprint(),
                self.launcher.settings().policy.digest(),
                self.toolchains.identity()
            ),
            (commands, self.env(plan, Stage::Check), &self.settings.services),
        ]);
        Ok(sha256(inputs.to_string().as_bytes())[..KEY_CHARS].to_owned())
    }
}
