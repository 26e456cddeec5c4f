//! The one loop that serves every phase: a model, its tools, and the run's budget.

mod ledger;
mod tuning;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use runner_record::Failure;
use runner_record::event::{Budget, Role};
use runner_record::log::Log;
use runner_remote::model::{Model, Prices};
use runner_sandbox::Sandbox;
use serde::de::DeserializeOwned;
use serde_json::Value;

use ledger::Ledger;
pub use tuning::Tuning;

pub struct AgentSettings {
    /// A role with no model of its own uses that of `Role::Implement`.
    pub models: BTreeMap<Role, Arc<dyn Model>>,
    /// Takes a phase over from its start when the role's model fails.
    pub fallback: Option<Arc<dyn Model>>,
    pub budget: Budget,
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
    /// `code` is `budget_steps`, `budget_dollars`, `budget_tokens`, `budget_minutes` or `budget_phase_steps`.
    Budget {
        code: &'static str,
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
    log: Log,
}

impl Agent {
    pub fn new(settings: AgentSettings, log: Log) -> Self {
        Self { ledger: Mutex::new(Ledger::new(settings.budget)), settings, log }
    }

    /// Lets the role's model work in `sandbox` until it submits something that `check` accepts.
    /// `check`'s inner error goes back to the model.
    pub async fn converse<S: Submission>(
        &self,
        _task: Task,
        _sandbox: &mut Sandbox,
        _check: impl AsyncFnMut(&S, &mut Sandbox) -> Result<Result<(), String>, Failure>,
    ) -> Result<S, Stop> {
        self.check_budget()?;
        let _ = (&self.settings, &self.log);
        Err(Failure::service("no_model", "the agent loop is not available").into())
    }

    /// Whether another model call may start.
    pub fn check_budget(&self) -> Result<(), Stop> {
        self.ledger().check()
    }

    pub fn time_left(&self) -> Duration {
        self.ledger().time_left()
    }

    /// Leaves time spent waiting, for a person or for CI, out of the time budget.
    pub fn discount(&self, waited: Duration) {
        self.ledger().discount(waited);
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
