//! The one loop that serves every phase: a model, its tools, and the run's budget.

mod coerce;
mod cost;
mod dialogue;
mod journal;
mod ledger;
mod perform;
mod present;
mod saving;
mod step;
mod stuck;
#[cfg(test)]
mod tests;
mod tools;
mod tuning;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use runner_record::event::{Budget, Event, Role, word};
use runner_record::log::Log;
use runner_record::{Failure, ReasonCode, Untrusted};
use runner_remote::model::{Conversation, Model, Prices, Reply, Tool};
use runner_sandbox::Sandbox;
use serde::de::DeserializeOwned;
use serde_json::Value;

use cost::Cost;
use dialogue::Dialogue;
use ledger::Ledger;
use perform::Performer;
use saving::Saving;
use step::PhaseInProgress;
pub use tuning::Tuning;

/// A budget that this run has in common with others.
pub trait SharedBudget: Send + Sync {
    /// Counts one model call, unless the budget is spent.
    fn admit_call(&self) -> bool;
    fn pay(&self, dollars: f64);
}

pub struct AgentSettings {
    /// A role with no model of its own uses that of `Role::Implement`.
    pub models: BTreeMap<Role, Arc<dyn Model>>,
    /// Takes a phase over from its start when the role's model fails.
    pub fallback: Option<Arc<dyn Model>>,
    pub budget: Budget,
    pub shared_budget: Option<Arc<dyn SharedBudget>>,
    pub prices: Prices,
    pub tuning: Tuning,
}

/// One phase's work. Foreign text in `prompt` must be marked already.
pub struct Task {
    pub role: Role,
    pub system: String,
    pub prompt: String,
    /// Model calls for this task alone, within the run's budget.
    pub max_steps: Option<u32>,
}

/// The arguments of the `submit_*` tool that ends a phase.
pub trait Submission: DeserializeOwned {
    const TOOL: &str;
    fn description() -> &'static str;
    /// A JSON Schema for an object.
    fn schema() -> Value;
}

/// Why a phase ended with no submission. The sandbox still holds the work so far.
#[derive(Debug)]
pub enum Stop {
    /// `code` is `budget_steps`, `budget_dollars`, `budget_tokens`, `budget_minutes`, `budget_phase_steps`
    /// or [`ReasonCode::BudgetTotal`].
    Budget {
        code: ReasonCode,
        message: String,
    },
    Stuck(String),
    /// Malformed submissions, or replies with no usable call.
    Unreadable(String),
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// One for a run. Its clock starts when it is made.
pub struct Agent {
    settings: AgentSettings,
    ledger: Mutex<Ledger>,
    /// The names of the models that have failed, and of those whose unknown price has been said.
    retired: Mutex<BTreeSet<String>>,
    unpriced: Mutex<BTreeSet<String>>,
    log: Log,
}

impl Agent {
    pub fn new(settings: AgentSettings, log: Log) -> Self {
        let (retired, unpriced) = Default::default();
        Self { ledger: Mutex::new(Ledger::new(settings.budget)), retired, unpriced, settings, log }
    }

    /// Lets the role's model work in `sandbox` until it submits something that `check` accepts.
    /// `check`'s inner error goes back to the model.
    pub async fn converse<S: Submission>(
        &self,
        task: Task,
        sandbox: &mut Sandbox,
        check: impl AsyncFnMut(&S, &mut Sandbox) -> Result<Result<(), String>, Failure>,
    ) -> Result<S, Stop> {
        self.work(task, sandbox, check).await
    }

    /// As [`Agent::converse`], and `save` runs after each call that may have changed a file, before the call
    /// is answered.
    pub async fn converse_saving<S: Submission>(
        &self,
        task: Task,
        sandbox: &mut Sandbox,
        mut check: impl AsyncFnMut(&S, &mut Sandbox) -> Result<Result<(), String>, Failure>,
        save: impl AsyncFnMut(&mut Sandbox) -> Result<(), Failure>,
    ) -> Result<S, Stop> {
        let check =
            async |submission: &S, saving: &mut Saving<'_, _>| check(submission, saving.sandbox).await;
        self.work(task, &mut Saving { sandbox, save }, check).await
    }

    async fn work<S: Submission, P: Performer>(
        &self,
        task: Task,
        performer: &mut P,
        check: impl AsyncFnMut(&S, &mut P) -> Result<Result<(), String>, Failure>,
    ) -> Result<S, Stop> {
        let tools = tools::definitions().into_iter().chain([submit_tool::<S>()]).collect();
        let mut work = PhaseInProgress::new(self, Dialogue::start(self, task, tools)?, performer, check);
        loop {
            if let Some(submission) = work.step().await? {
                return Ok(submission);
            }
        }
    }

    /// Whether another model call may start.
    pub fn check_budget(&self) -> Result<(), Stop> {
        self.ledger().check()
    }

    /// Counts a call before it is sent, so that runs side by side cannot each take the last one.
    fn admit_call(&self) -> Result<(), Stop> {
        if self.settings.shared_budget.as_ref().is_some_and(|shared| !shared.admit_call()) {
            return Err(Stop::Budget {
                code: ReasonCode::BudgetTotal,
                message: "the total budget is spent".into(),
            });
        }
        Ok(())
    }

    pub fn time_left(&self) -> Duration {
        self.ledger().time_left()
    }

    /// Leaves time spent waiting, for a person or for CI, out of the time budget.
    pub fn discount(&self, waited: Duration) {
        self.ledger().discount(waited);
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    fn model_for(&self, role: Role) -> Result<Arc<dyn Model>, Failure> {
        let AgentSettings { models, fallback, .. } = &self.settings;
        let own = models.get(&role).or_else(|| models.get(&Role::Implement));
        let own = own.ok_or_else(|| {
            Failure::input(ReasonCode::NoModel, format!("the {} role has no model", word(role)))
        })?;
        Ok(fallback.as_ref().filter(|_| self.retired.lock().contains(own.name())).unwrap_or(own).clone())
    }

    /// Later phases go straight to the fallback, rather than wait for this model to fail again.
    fn retire(&self, model: &dyn Model) {
        self.retired.lock().insert(model.name().to_owned());
    }

    fn open(&self, model: &dyn Model, task: &Task, prompt: String, tools: &[Tool]) -> Conversation {
        self.log.append(Event::ConversationStarted {
            role: task.role,
            model: model.name().to_owned(),
            system: task.system.clone(),
            prompt: Untrusted::new(&prompt),
        });
        let max_output_tokens = self.settings.tuning.max_output_tokens;
        Conversation::new(task.role, task.system.clone(), tools.to_vec(), prompt, max_output_tokens)
    }

    fn charge(&self, model: &dyn Model, reply: &Reply) -> Cost {
        let cost = Cost::of(reply, model, &self.settings.prices);
        if cost.dollars.is_none() && self.unpriced.lock().insert(model.name().to_owned()) {
            self.log.notice(cost::unknown_price_notice(model, self.settings.budget.tokens));
        }
        self.ledger().charge(reply.usage, cost);
        if let Some(shared) = &self.settings.shared_budget {
            shared.pay(cost.budgeted());
        }
        cost
    }
}

fn submit_tool<S: Submission>() -> Tool {
    Tool { name: S::TOOL.into(), description: S::description().into(), parameters: S::schema() }
}
