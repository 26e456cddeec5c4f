//! Set-up: by detection where that works, and by a model where it does not.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use runner_analysis::guardrails::is_test_path;
use runner_analysis::verdict::why_unfinished;
use runner_record::event::{Event, Phase, Role, RunKind};
use runner_record::log::Log;
use runner_record::{Failure, ReasonCode, Untrusted};
use runner_sandbox::Sandbox;

use super::briefs::{self, Brief, WHOLE_REPORT_PATH, joined};
use super::submissions::SetupSubmission;
use super::{Halt, Site};
use crate::agent::{Agent, AgentStop, AgentTask, sandbox_tools};
use crate::budget::BudgetSpent;
use crate::workspace::{Side, Trouble, Workspace};

/// A package manager with no network is refused hundreds of times over.
const MAX_REFUSALS: usize = 20;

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

/// With no model, or one that fails, the run goes on and the test gate says what is lacking.
pub async fn set_up(workspace: &mut Workspace, agent: &Agent, site: &Site) -> Result<Suite, Halt> {
    let Site { settings, log, .. } = site;
    log.append(Event::PhaseStarted { phase: Phase::Setup });
    let refusals = watch_refusals(log);
    let state = workspace.set_up().await?;
    let files = workspace.repo().files(&workspace.start().tree).await?;
    let (test_given, setup_given) = (workspace.is_test_given(), workspace.is_setup_given());
    let (plan, wanted) = (workspace.plan(), workspace.wanted());
    let is_in_scope =
        |path: &str| !plan.parts.is_scoped || plan.parts.owner(path).is_none_or(|it| it.is_set_up);
    let found = match plan.has_tests() {
        true => Suite::Known,
        false if test_given => return Ok(Suite::Absent("the configuration says that there is none")),
        false if files.iter().any(|path| is_test_path(path) && is_in_scope(path)) => Suite::Unrunnable,
        false if plan.parts.is_scoped => {
            return Ok(Suite::Absent("the changed files lie outside every project"));
        }
        false => return Ok(Suite::Absent("the repository holds no tests")),
    };
    // A model never replaces a command that a person gave.
    let may_help = settings.has_model() && (!setup_given || state.installed && !test_given);
    let is_untested =
        !wanted.is_empty() && !wanted.iter().any(|path| plan.parts.may_have_tests(path, &files));
    if !may_help || is_untested {
        return Ok(found);
    }
    let side = if site.base_tree.as_ref() == Some(&site.start.tree) { Side::Base } else { Side::Head };

    let mut brief = Brief::default();
    if let Some(report) = &settings.workspace.report {
        brief = brief.report(if side == Side::Base { RunKind::Fix } else { RunKind::Gate }, report);
    }
    brief = brief.choices("What was tried", plan).layout(&files);
    brief = match &state.failure {
        _ if found == Suite::Unrunnable => {
            brief.say("What is missing", "No command that runs the tests was found.")
        }
        Some(failed) => brief
            .quote("The command that failed", "command", &failed.command)
            .output("Its output", &failed.output),
        // A person vouches for the command, so its first run need not hold up the model.
        None if test_given => return Ok(found),
        None => {
            let Some(Trouble { step, seen, none_ran }) = trouble(workspace, site, side).await? else {
                return Ok(found);
            };
            let title =
                if none_ran { "The command that ran no test" } else { "The command whose tests mostly fail" };
            brief
                .quote(title, "command", &step.check.name())
                .quote("How it ended", "reason", &why_unfinished(&seen.run).unwrap_or_default())
                .output("Its output", &seen.output)
        }
    };
    let refused = joined(refusals.lock().iter().map(|why| why.as_data().to_owned()), "\n");
    brief = brief.quote("What the sandbox refused. Only the operator can change that", "refusals", &refused);
    if setup_given || test_given {
        let name = if setup_given { "setup" } else { "test" };
        brief = brief.say("What stays", format!("A person gave the `{name}` command, so yours is not used."));
    }
    let system = settings.prompts.system(Role::Setup);
    let task = AgentTask {
        role: Role::Setup,
        system,
        prompt: brief.text(),
        max_turns: Some(settings.budget.setup_steps),
    };
    let mut sandbox = workspace.open_for_setup().await?;
    if let Some(report) = settings.workspace.report.as_ref().and_then(briefs::whole_report)
        && let Err(error) = sandbox.write_file(WHOLE_REPORT_PATH, report.as_bytes()).await?
    {
        log.notice(format!("the model gets only the start and the end of the report: {error}"));
    }
    let replay = async |recipe: &SetupSubmission, _: &mut Sandbox| {
        if says_none(&recipe.test) {
            return Ok(Ok(()));
        }
        let tried = workspace.try_recipe(recipe.setup.as_data(), recipe.test.as_data(), side).await?;
        Ok(tried.map(|_| ()).map_err(|why| why.for_prompt("what happened")))
    };
    match agent.converse(task, sandbox_tools(&mut sandbox), replay).await {
        Ok(recipe) if !says_none(&recipe.test) => Ok(Suite::Known),
        // That there are no tests is the model's claim, so a person still decides.
        Ok(_) => Ok(found),
        Err(
            AgentStop::Budget(BudgetSpent { code: ReasonCode::BudgetPhaseSteps, message: why })
            | AgentStop::Stuck(why)
            | AgentStop::Unreadable(why),
        ) => {
            log.notice(format!("the set-up model gave no working commands: {why}"));
            Ok(found)
        }
        Err(stop) => Err(stop.into()),
    }
}

/// Most runners show only by running that their tests do not work. That run is needed later anyway.
async fn trouble(workspace: &Workspace, site: &Site, side: Side) -> Result<Option<Trouble>, Failure> {
    let Some(trouble) = workspace.trouble(&site.start.tree, side).await? else { return Ok(None) };
    let is_news = match &site.base_tree {
        _ if trouble.none_ran => true,
        // The role has seen these failures, and left them.
        _ if workspace.has_recipe() => false,
        // What only a branch breaks is no fault of set-up.
        Some(base) if side == Side::Head => workspace.trouble(base, Side::Base).await?.is_some(),
        _ => true,
    };
    Ok(is_news.then_some(trouble))
}

/// Gathers what commands are refused, for as long as the set is held.
fn watch_refusals(log: &Log) -> Arc<Mutex<BTreeSet<Untrusted>>> {
    let all = Arc::<Mutex<BTreeSet<_>>>::default();
    let weak = Arc::downgrade(&all);
    log.watch(move |entry| {
        if let (Event::CommandFinished(end), Some(all)) = (&entry.event, weak.upgrade()) {
            let mut all = all.lock();
            for refusal in &end.refusals {
                if all.len() < MAX_REFUSALS {
                    all.insert(refusal.explain().one_line(300));
                }
            }
        }
    });
    all
}

fn says_none(test: &Untrusted) -> bool {
    test.as_data().trim().is_empty()
}
