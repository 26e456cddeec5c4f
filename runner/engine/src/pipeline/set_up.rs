//! Set-up: by detection where that works, and by a model where it does not.

use runner_record::Untrusted;
use runner_record::event::{Event, Phase, Role};
use runner_record::log::Log;
use runner_sandbox::Sandbox;

use super::Halt;
use super::briefs::Brief;
use super::submissions::Setup;
use crate::agent::{Agent, Stop, Task};

use crate::settings::Settings;
use crate::workspace::{Side, Workspace};
use runner_analysis::guardrails::is_test_path;

/// Whether the project has tests that the engine can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Suite {
    /// There is a test command, though it may fail.
    Known,
    /// With the grounds for saying so.
    Absent(&'static str),
    /// Some files look like tests, and nothing says how to run them.
    Unrunnable,
}

/// `side` says which the starting tree is. With no `agent`, or one that fails, the run goes on and the test gate says what is lacking.
pub async fn set_up(
    workspace: &mut Workspace,
    agent: Option<&Agent>,
    settings: &Settings,
    side: Side,
    log: &Log,
) -> Result<Suite, Halt> {
    log.append(Event::PhaseStarted { phase: Phase::Setup });
    let mut state = workspace.set_up().await?;
    let files = workspace.repo().files(&workspace.start().tree).await?;
    let (test_given, setup_given) = (workspace.is_test_given(), workspace.is_setup_given());
    let has_tests = workspace.plan().has_tests();
    if has_tests && state.installed && state.tests_load != Some(true) && agent.is_some() && !test_given {
        // Most runners show only by running that no test loads. That run is needed later anyway.
        state.failure = workspace.try_tests(side).await?;
    }
    let found = match has_tests {
        true if state.installed && state.failure.is_none() => return Ok(Suite::Known),
        true => Suite::Known,
        false if test_given => return Ok(Suite::Absent("the configuration says that there is none")),
        false if files.iter().any(|path| is_test_path(path)) => Suite::Unrunnable,
        false => return Ok(Suite::Absent("the repository holds no tests")),
    };
    // A model never replaces a command that a person gave.
    let Some(agent) = agent.filter(|_| !setup_given || state.installed && !test_given) else {
        return Ok(found);
    };

    let mut brief = Brief::default().choices("What was tried", workspace.plan()).layout(&files);
    brief = match &state.failure {
        Some(failed) => brief
            .quote("The command that failed", "command", &failed.command)
            .output("Its output", &failed.output),
        None => brief.say("What is missing", "No command that runs the tests was found."),
    };
    if setup_given || test_given {
        let name = if setup_given { "setup" } else { "test" };
        brief = brief.say("What stays", format!("A person gave the `{name}` command, so yours is not used."));
    }
    let system = settings.prompts.system(Role::Setup);
    let task = Task {
        role: Role::Setup,
        system,
        prompt: brief.text(),
        max_steps: Some(settings.budget.setup_steps),
    };
    let mut sandbox = workspace.open_for_setup().await?;
    let replay = async |recipe: &Setup, _: &mut Sandbox| {
        if says_none(&recipe.test) {
            return Ok(Ok(()));
        }
        let tried = workspace.try_recipe(recipe.setup.as_data(), recipe.test.as_data()).await?;
        Ok(tried.map(|_| ()).map_err(|why| why.for_prompt("what happened")))
    };
    match agent.converse(task, &mut sandbox, replay).await {
        Ok(recipe) if !says_none(&recipe.test) => Ok(Suite::Known),
        // That there are no tests is the model's claim, so a person still decides.
        Ok(_) => Ok(found),
        Err(
            Stop::Budget { code: "budget_phase_steps", message: why }
            | Stop::Stuck(why)
            | Stop::Unreadable(why),
        ) => {
            log.notice(format!("the set-up model gave no working commands: {why}"));
            Ok(found)
        }
        Err(stop) => Err(stop.into()),
    }
}

fn says_none(test: &Untrusted) -> bool {
    test.as_data().trim().is_empty()
}
