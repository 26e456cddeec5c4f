//! The set-up role's commands, which are believed only once they have been replayed.

use std::mem;

use runner_record::event::{CheckEnd, CommandKind, Event};
use runner_record::{CommitId, Failure, Untrusted, sha256};
use runner_sandbox::{Change, ChangeSet};
use serde::{Deserialize, Serialize};

use super::cache::RECIPES;
use super::detect::plan_on;
use super::{Seen, SetupState, Side, Survey, Workspace};
use crate::git::Mode;
use runner_analysis::project::{CommandOverrides, Ecosystem, Job, Plan};
use runner_analysis::verdict::passes_a_test;

/// How the source of a model-written command begins. Stored runs hold these words, and a rerun looks for them.
pub(crate) const BY_SETUP_ROLE: &str = "the set-up role";

/// How much of a failure the model is shown.
const OUTPUT_BYTES: usize = 8000;

/// Holds for `commit` and its descendants, for as long as the manifests stay the same.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub commit: CommitId,
    pub setup: Option<String>,
    pub test: Option<String>,
    /// The project's own test commands that work, and so stay.
    #[serde(default)]
    pub kept: Vec<Untrusted>,
}

impl Workspace {
    /// Whether the set-up role's commands are in force.
    pub fn has_recipe(&self) -> bool {
        self.plan != self.configured
    }

    /// Replays the role's commands from nothing. They are adopted and cached only if they install, tests then run,
    /// and no check is lost; otherwise the inner error tells the model what happened. A command that a person gave stays.
    pub async fn try_recipe(
        &mut self,
        setup: &str,
        test: &str,
        side: Side,
    ) -> Result<Result<SetupState, Untrusted>, Failure> {
        let earlier = self.survey_checks(side).await?;
        let (setup, test) = (Some(setup.to_owned()), Some(test.to_owned()));
        let mut kept = test_names(self.configured.jobs.iter(), |_| true);
        kept.extend(test_names(earlier.iter().map(|survey| &survey.job), |name| passed(&earlier, name) > 0));
        let mut recipe = Recipe { commit: self.start.commit.clone(), setup, test, kept };
        let candidate = self.with_recipe(&recipe, BY_SETUP_ROLE).await?;
        let before = (
            mem::replace(&mut self.plan, candidate),
            mem::take(self.prepared.get_mut()),
            mem::take(&mut self.runs),
        );
        self.log.append(Event::CommandsChosen { choices: self.plan.choices() });
        let verdict = Box::pin(self.replay(&mut recipe, &earlier)).await;
        let logged = self.plan.choices();
        if !matches!(verdict, Ok(Ok(_))) {
            (self.plan, *self.prepared.get_mut(), self.runs) = before;
        } else {
            self.plan = self.with_recipe(&recipe, BY_SETUP_ROLE).await?;
            if let Some(cache) = &self.cache {
                cache.write(RECIPES, &self.recipe_keys().await?[0], &recipe);
            }
        }
        if self.plan.choices() != logged {
            self.log.append(Event::CommandsChosen { choices: self.plan.choices() });
        }
        verdict
    }

    /// Takes up the commands that the role gave in an earlier run, if they still hold.
    pub(super) async fn recall_recipe(&mut self) -> Result<(), Failure> {
        let Some(cache) = &self.cache else { return Ok(()) };
        for key in self.recipe_keys().await? {
            if let Some((recipe, _)) = cache.read::<Recipe>(RECIPES, &key)
                && self.repo.is_ancestor(&recipe.commit, &self.start.commit).await?
            {
                return self.adopt(&recipe).await;
            }
        }
        Ok(())
    }

    /// Puts an earlier run's recipe in force, before set-up.
    pub(crate) async fn adopt(&mut self, recipe: &Recipe) -> Result<(), Failure> {
        self.plan = self.with_recipe(recipe, &format!("{BY_SETUP_ROLE}, in an earlier run")).await?;
        Ok(())
    }

    /// The key to write under, then any other to read. A report may have steered the role, so what was written with
    /// one in view serves no other.
    async fn recipe_keys(&self) -> Result<Vec<String>, Failure> {
        let shared = self.cache_key(&self.configured, &self.start.tree).await?;
        let own = self.settings.report.as_ref().map(|report| {
            format!("{shared}-{:.32}", sha256(serde_json::json!(report).to_string().as_bytes()))
        });
        Ok(own.into_iter().chain([shared]).collect())
    }

    /// The starting tree's tests, and the other checks that most changes start.
    async fn survey_checks(&self, side: Side) -> Result<Vec<Survey>, Failure> {
        let jobs: Vec<_> =
            self.plan.jobs.iter().filter(|job| job.has_tests() || job.paths.is_broad()).collect();
        self.survey_all(&self.start.tree, &jobs, side).await
    }

    /// Leaves in `recipe` only those of the project's test commands that work with it.
    async fn replay(
        &self,
        recipe: &mut Recipe,
        earlier: &[Survey],
    ) -> Result<Result<SetupState, Untrusted>, Failure> {
        let state = self.setup_state().await?;
        if let Some(seen) = state.failure.as_ref().filter(|_| !state.installed) {
            return Ok(Err(complaint(
                "the set-up command failed",
                seen.timed_out,
                seen.exit_code,
                &seen.output,
            )));
        }
        let of = |what: &str, seen: &Seen| {
            Ok(Err(complaint(what, seen.run.end == CheckEnd::TimedOut, seen.run.exit_code, &seen.output)))
        };
        let surveys = self.survey_checks(Side::Head).await?;
        let is_own = |origin: &Untrusted, source: &Untrusted| {
            self.is_test_given()
                || source.as_data() == BY_SETUP_ROLE
                || recipe.test.as_deref().map(str::trim) == Some(origin.as_data())
        };
        let own: Vec<_> = (surveys.iter().flat_map(Survey::tests))
            .filter(|(step, _)| is_own(&step.origin, &step.check.source))
            .collect();
        if let Some((_, seen)) = own.first().filter(|_| !own.iter().any(|(_, seen)| seen.ran_a_test())) {
            return of("the test command showed no sign of running a test", seen);
        }
        let own: Vec<_> = own.into_iter().map(|(step, _)| step.origin.clone()).collect();
        for (step, seen) in surveys.iter().flat_map(Survey::results) {
            let is_lost = passed(&surveys, &step.origin) < passed(earlier, &step.origin);
            if is_lost && seen.run.end != CheckEnd::Passed {
                let name = step.origin.one_line(200);
                return of(&format!("`{}` worked better before, and must still work", name.as_data()), seen);
            }
        }
        if let Some(seen) = self.pass_without_files().await? {
            return of("the test command passed with the repository's files deleted", &seen);
        }
        let is_slow = |name: &Untrusted| {
            let mut results = surveys.iter().flat_map(Survey::results);
            results.any(|(step, seen)| step.origin == *name && seen.run.end == CheckEnd::TimedOut)
        };
        recipe.kept.retain(|name| passed(&surveys, name) > 0 || is_slow(name) || own.contains(name));
        Ok(Ok(state))
    }

    /// A control for a model's test command: one that needs none of the files can judge no change to them.
    async fn pass_without_files(&self) -> Result<Option<Seen>, Failure> {
        // With no build, whose failure would stand in for the command's own.
        let steps = self.plan.jobs.iter().flat_map(|job| &job.steps);
        let tests: Vec<_> = steps.filter(|step| step.source.as_data() == BY_SETUP_ROLE).collect();
        if tests.is_empty() {
            return Ok(None);
        }
        let entries = self.repo.entries(&self.start.tree).await?;
        let files = entries.iter().filter(|entry| entry.mode != Mode::Submodule);
        let deletions = ChangeSet(files.map(|entry| (entry.path.clone(), Change::Deleted)).collect());
        let seen = self.run_job(&self.start.tree, &tests, Side::Head, &deletions).await?;
        Ok(seen.into_iter().find(|seen| seen.run.end == CheckEnd::Passed && passes_a_test(&seen.run)))
    }

    async fn with_recipe(&self, recipe: &Recipe, source: &str) -> Result<Plan, Failure> {
        let detect = async |setup: &Option<String>, test: &Option<String>| {
            let commands =
                CommandOverrides { setup: setup.clone(), test: test.clone(), ..Default::default() };
            let given = self.settings.given().overridden(&commands, source);
            plan_on(&self.launcher, &self.repo, &self.start.tree, &given, &self.machine).await
        };
        let setup = recipe.setup.clone().filter(|_| !self.is_setup_given());
        let mut plan = detect(&setup, &None).await?;
        // Detection follows only some of the ways to start a package manager.
        let words: Vec<_> = setup.iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric())).collect();
        let is_used = |one: &Ecosystem| one.programs.iter().any(|program| words.contains(program));
        for ecosystem in Ecosystem::all().filter(|one| one.registry.is_some() && is_used(one)) {
            plan.registries.extend((!plan.registries.contains(&ecosystem)).then_some(ecosystem));
        }
        if self.is_test_given() {
            return Ok(plan);
        }
        // It would load the tests of a command that may be gone.
        plan.load.clear();
        for fallback in mem::take(&mut plan.fallbacks) {
            let is_kept =
                !test_names([&fallback.job].into_iter(), |name| recipe.kept.contains(name)).is_empty();
            plan.jobs.extend(is_kept.then_some(fallback.job));
        }
        let why = Untrusted::new("it passes no test here, and the set-up role's command stands in for it");
        for job in &mut plan.jobs {
            let replaced = job
                .steps
                .extract_if(.., |step| step.kind == CommandKind::Test && !recipe.kept.contains(&step.name()));
            plan.not_checked.extend(replaced.map(|step| (CommandKind::Test, step.not_checked(why.clone()))));
        }
        plan.jobs.retain(|job| job.steps.iter().any(|step| step.kind != CommandKind::Build));
        let known = test_names(plan.jobs.iter(), |_| true);
        if recipe.test.as_ref().is_some_and(|test| known.iter().all(|name| name.as_data() != test.trim())) {
            let jobs = detect(&setup, &recipe.test).await?.jobs;
            plan.jobs.splice(..0, jobs.into_iter().find(Job::has_tests));
        }
        Ok(plan)
    }
}

fn test_names<'a>(jobs: impl Iterator<Item = &'a Job>, keep: impl Fn(&Untrusted) -> bool) -> Vec<Untrusted> {
    let tests = jobs.flat_map(|job| &job.steps).filter(|step| step.kind == CommandKind::Test);
    tests.map(|step| step.name()).filter(keep).collect()
}

/// How many tests a chosen command passed. A part that counts none is one, if it succeeded.
fn passed(surveys: &[Survey], name: &Untrusted) -> u64 {
    let own = surveys.iter().flat_map(Survey::results).filter(|(step, _)| step.origin == *name);
    own.map(|(_, seen)| seen.passed()).sum()
}

fn complaint(what: &str, timed_out: bool, exit_code: i32, output: &Untrusted) -> Untrusted {
    let ending = if timed_out { "it ran out of time".to_owned() } else { format!("exit code {exit_code}") };
    Untrusted::new(format!(
        "in a fresh sandbox, {what} ({ending}):\n{}",
        output.clipped(OUTPUT_BYTES).as_data()
    ))
}
