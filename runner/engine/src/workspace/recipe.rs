//! The set-up role's commands, which are believed only once they have been replayed.

use std::mem;

use runner_record::event::{Event, Observation};
use runner_record::{Failure, Untrusted};
use runner_sandbox::{Change, ChangeSet};
use serde::{Deserialize, Serialize};

use super::cache::RECIPES;
use super::{SetupState, TestRun, Workspace};
use crate::git::Mode;
use runner_analysis::project::{CommandOverrides, Plan};

/// How the source of a model-written command begins. Stored runs hold these words, and a rerun looks for them.
pub(crate) const BY_SETUP_ROLE: &str = "the set-up role";

/// How much of a failure the model is shown.
const OUTPUT_BYTES: usize = 8000;

/// Holds for `commit` and its descendants, for as long as the manifests stay the same.
#[derive(Serialize, Deserialize)]
struct Recipe {
    commit: String,
    setup: String,
    test: String,
}

impl Workspace {
    /// Runs the starting tree's tests, and tells of a command that seems to have run none. The next
    /// [`Workspace::run_tests`] of that tree takes this run's result, so the look costs nothing.
    pub async fn try_tests(&self) -> Result<Option<Observation>, Failure> {
        let Some(run) = self.run_tests(&self.start.tree).await? else { return Ok(None) };
        let ran = run.results.ran_tests().unwrap_or(run.observation.exit_code == 0);
        let failure = (!ran).then(|| run.observation.clone());
        *self.first_test_run.lock().await = Some(run);
        Ok(failure)
    }

    /// Replays the role's commands from nothing. They are adopted and cached only if they install and tests
    /// then run; otherwise the inner error tells the model what happened. A command that a person gave stays.
    pub async fn try_recipe(
        &mut self,
        setup: &str,
        test: &str,
    ) -> Result<Result<SetupState, Untrusted>, Failure> {
        let recipe =
            Recipe { commit: self.start.commit.clone(), setup: setup.to_owned(), test: test.to_owned() };
        let candidate = self.with_recipe(&recipe, BY_SETUP_ROLE);
        let before = (mem::replace(&mut self.plan, candidate), mem::take(self.prepared.get_mut()));
        *self.first_test_run.get_mut() = None;
        self.log.append(Event::CommandsChosen { choices: self.plan.choices() });
        let verdict = self.replay().await;
        if !matches!(verdict, Ok(Ok(_))) {
            (self.plan, *self.prepared.get_mut()) = before;
            *self.first_test_run.get_mut() = None;
            self.log.append(Event::CommandsChosen { choices: self.plan.choices() });
        } else if let Some(cache) = &self.cache {
            cache.write(RECIPES, &self.cache_key(&self.configured, &self.start.tree).await?, &recipe);
        }
        verdict
    }

    /// Takes up the commands that the role gave in an earlier run, if they still hold.
    pub(super) async fn recall_recipe(&mut self) -> Result<(), Failure> {
        let Some(cache) = &self.cache else { return Ok(()) };
        let key = self.cache_key(&self.configured, &self.start.tree).await?;
        if let Some((recipe, _)) = cache.read::<Recipe>(RECIPES, &key)
            && self.repo.is_ancestor(&recipe.commit, &self.start.commit).await?
        {
            self.plan = self.with_recipe(&recipe, &format!("{BY_SETUP_ROLE}, in an earlier run"));
        }
        Ok(())
    }

    async fn replay(&self) -> Result<Result<SetupState, Untrusted>, Failure> {
        let state = self.setup_state().await?;
        let (what, seen) = match state.failure.clone().filter(|_| !state.installed) {
            Some(seen) => ("the set-up command failed", seen),
            None => match self.try_tests().await? {
                Some(seen) => ("the test command showed no sign of running a test", seen),
                None => match self.pass_without_files().await? {
                    Some(seen) => ("the test command passed with the repository's files deleted", seen),
                    None => return Ok(Ok(state)),
                },
            },
        };
        let ending = if seen.timed_out {
            "it ran out of time".to_owned()
        } else {
            format!("exit code {}", seen.exit_code)
        };
        let output = seen.output.clipped(OUTPUT_BYTES);
        Ok(Err(Untrusted::new(format!("in a fresh sandbox, {what} ({ending}):\n{}", output.as_data()))))
    }

    /// A control for a model's test command: one that needs none of the files can judge no change to them.
    async fn pass_without_files(&self) -> Result<Option<Observation>, Failure> {
        if self.is_test_given() {
            return Ok(None);
        }
        let entries = self.repo.entries(&self.start.tree).await?;
        let files = entries.iter().filter(|entry| entry.mode != Mode::Submodule);
        let deletions = ChangeSet(files.map(|entry| (entry.path.clone(), Change::Deleted)).collect());
        let run = self.run_control(&self.start.tree, &deletions).await?;
        let passed = |run: &TestRun| run.observation.exit_code == 0 && run.results.ran_tests() != Some(false);
        Ok(run.filter(passed).map(|run| run.observation))
    }

    fn with_recipe(&self, recipe: &Recipe, source: &str) -> Plan {
        let setup = (!self.is_setup_given()).then(|| recipe.setup.clone());
        let test = (!self.is_test_given()).then(|| recipe.test.clone());
        let overrides = CommandOverrides { setup, test, ..Default::default() };
        // Only a person's word settles which projects need no tests.
        let mut left_out = self.configured.left_out.clone();
        left_out.retain(|dir| !recipe.test.contains(dir));
        let plan = Plan { left_out, ..self.configured.clone().overridden(&overrides, source) };
        // Not even a tool is added to a set-up that was given.
        if self.is_setup_given() { Plan { setup: self.configured.setup.clone(), ..plan } } else { plan }
    }
}
