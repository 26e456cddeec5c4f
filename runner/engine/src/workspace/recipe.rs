//! The set-up role's commands, which are believed only once they have been replayed.

use std::mem;

use runner_record::event::{CheckEnd, CheckRun, CommandKind, Event, Observation};
use runner_record::{Failure, Untrusted};
use runner_sandbox::{Change, ChangeSet};
use serde::{Deserialize, Serialize};

use super::cache::RECIPES;
use super::detect::plan_on;
use super::{Seen, SetupState, Side, Workspace};
use crate::git::Mode;
use runner_analysis::project::{CommandOverrides, Job, Plan};
use runner_analysis::verdict::passes_a_test;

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
    /// Runs the starting tree's tests until some are seen to run, and otherwise tells of a command that ran none.
    /// The results are kept for the gates, so the look costs nothing.
    pub async fn try_tests(&self, side: Side) -> Result<Option<Observation>, Failure> {
        let ran =
            |run: &CheckRun| passes_a_test(run) || run.tests.as_ref().is_some_and(|tests| tests.failed > 0);
        let fallbacks = self.plan.fallbacks.iter().map(|fallback| &fallback.job);
        let mut failure = None;
        for job in self.plan.jobs.iter().filter(|job| job.has_tests()).chain(fallbacks) {
            let survey = self.survey(&self.start.tree, job, side).await?;
            if survey.tests().any(|(_, seen)| ran(&seen.run)) {
                return Ok(None);
            }
            failure = failure.or(survey.tests().next().and_then(|(step, seen)| {
                Seen {
                    run: CheckRun { sandbox: seen.run.sandbox.or(Some(0)), ..seen.run.clone() },
                    ..seen.clone()
                }
                .observation(&step.check)
            }));
        }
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
        let candidate = self.with_recipe(&recipe, BY_SETUP_ROLE).await?;
        let before = (
            mem::replace(&mut self.plan, candidate),
            mem::take(self.prepared.get_mut()),
            mem::take(&mut self.runs),
        );
        self.log.append(Event::CommandsChosen { choices: self.plan.choices() });
        let verdict = self.replay().await;
        if !matches!(verdict, Ok(Ok(_))) {
            (self.plan, *self.prepared.get_mut(), self.runs) = before;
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
            self.plan = self.with_recipe(&recipe, &format!("{BY_SETUP_ROLE}, in an earlier run")).await?;
        }
        Ok(())
    }

    async fn replay(&self) -> Result<Result<SetupState, Untrusted>, Failure> {
        let state = self.setup_state().await?;
        let (what, seen) = match state.failure.clone().filter(|_| !state.installed) {
            Some(seen) => ("the set-up command failed", seen),
            None => match self.try_tests(Side::Head).await? {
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
        // With no build, whose failure would stand in for the command's own.
        let steps = self.plan.jobs.iter().flat_map(|job: &Job| &job.steps);
        let tests: Vec<_> = steps.filter(|step| step.kind == CommandKind::Test).collect();
        let seen = self.run_job(&self.start.tree, &tests, Side::Head, &deletions).await?;
        let passed = tests
            .iter()
            .zip(seen)
            .find(|(_, seen)| seen.run.end == CheckEnd::Passed && passes_a_test(&seen.run));
        Ok(passed.and_then(|(check, seen)| seen.observation(check)))
    }

    async fn with_recipe(&self, recipe: &Recipe, source: &str) -> Result<Plan, Failure> {
        let setup = (!self.is_setup_given()).then(|| recipe.setup.clone());
        let test = (!self.is_test_given()).then(|| recipe.test.clone());
        let given =
            self.settings.given().overridden(&CommandOverrides { setup, test, ..Default::default() }, source);
        let mut plan = plan_on(&self.launcher, &self.repo, &self.start.tree, &given, &self.machine).await?;
        // Only a person's word settles which projects need no tests.
        plan.left_out =
            self.configured.left_out.iter().filter(|dir| !recipe.test.contains(*dir)).cloned().collect();
        let is_named = |source: &Untrusted| plan.left_out.iter().any(|dir| dir == source.as_data());
        let left_out: Vec<_> =
            self.configured.not_checked.iter().filter(|(_, one)| is_named(&one.source)).cloned().collect();
        plan.not_checked.extend(left_out);
        let chosen: Vec<_> = plan.choices().into_iter().map(|choice| choice.command).collect();
        let steps = self.configured.jobs.iter().flat_map(|job| &job.steps);
        for replaced in steps.filter(|step| step.kind == CommandKind::Test && !chosen.contains(&step.name()))
        {
            let why = Untrusted::new("it ran no test here, and the set-up role's command stands in for it");
            plan.not_checked.push((CommandKind::Test, replaced.not_checked(why)));
        }
        Ok(plan)
    }
}
