//! A budget that many runs share.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use runner_record::event::Event;
use runner_record::log::Log;
use runner_record::{Failure, Run};
use tokio_util::sync::CancellationToken;

use crate::settings::Settings;

#[derive(Debug, Clone, Copy, Default)]
pub struct Caps {
    pub dollars: Option<f64>,
    pub calls: Option<u32>,
}

#[derive(Default)]
struct Spent {
    dollars: f64,
    calls: u32,
    /// The runs that are counted already.
    runs: BTreeSet<String>,
}

/// Stops every run once a cap is reached, so a cap is passed by at most one call for each job.
#[derive(Clone)]
pub struct Meter {
    caps: Caps,
    spent: Arc<Mutex<Spent>>,
    stop: CancellationToken,
    interruption: CancellationToken,
}

impl Meter {
    /// Refuses a cap in dollars that could never be reached.
    pub fn new(caps: Caps, settings: &Settings, interruption: &CancellationToken) -> Result<Self, Failure> {
        let mut models = settings.models.values().chain(&settings.fallback_model);
        let unpriced = models.find(|model| !model.is_replay() && settings.prices.of(model.name()).is_none());
        if let (Some(model), Some(_), None) = (unpriced, caps.dollars, caps.calls) {
            let message = format!("the price of {} is unknown, so --max-dollars cannot hold", model.name());
            return Err(Failure::input("unknown_price", message)
                .hint("give it under [prices] in the configuration, or add --max-calls"));
        }
        let meter = Self {
            caps,
            spent: Arc::default(),
            stop: interruption.child_token(),
            interruption: interruption.clone(),
        };
        meter.charge(0, None);
        Ok(meter)
    }

    /// Cancelled by a spent budget or an interruption.
    pub fn stop(&self) -> &CancellationToken {
        &self.stop
    }

    /// Cancelled by an interruption alone, for work that costs nothing.
    pub fn interruption(&self) -> &CancellationToken {
        &self.interruption
    }

    pub fn is_spent(&self) -> bool {
        let Caps { dollars, calls } = self.left();
        dollars.is_some_and(|left| left <= 0.0) || calls == Some(0)
    }

    pub fn left(&self) -> Caps {
        let spent = self.spent();
        Caps {
            dollars: self.caps.dollars.map(|cap| (cap - spent.dollars).max(0.0)),
            calls: self.caps.calls.map(|cap| cap.saturating_sub(spent.calls)),
        }
    }

    /// Counts each model call of a run as it is made.
    pub fn follow(&self, run_id: &str, log: &Log) {
        self.spent().runs.insert(run_id.to_owned());
        let meter = self.clone();
        log.watch(move |entry| {
            if let Event::ModelReplied(reply) = &entry.event {
                meter.charge(1, reply.dollars);
            }
        });
    }

    /// Counts runs that another process made.
    pub(super) fn charge_for_runs(&self, dirs: impl IntoIterator<Item = PathBuf>) {
        if self.caps.dollars.is_none() && self.caps.calls.is_none() {
            return;
        }
        for run in dirs.into_iter().filter_map(|dir| Run::open(&dir).ok()) {
            if self.spent().runs.insert(run.start().run_id.clone()) {
                let spending = run.spending();
                self.charge(spending.model_calls, spending.dollars);
            }
        }
    }

    fn charge(&self, calls: u32, dollars: Option<f64>) {
        {
            let mut spent = self.spent();
            spent.calls = spent.calls.saturating_add(calls);
            spent.dollars += dollars.unwrap_or(0.0);
        }
        if self.is_spent() {
            self.stop.cancel();
        }
    }

    fn spent(&self) -> MutexGuard<'_, Spent> {
        self.spent.lock()
    }
}
