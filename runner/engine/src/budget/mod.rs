//! What a run has spent of its budget.

use std::time::{Duration, Instant};

use runner_record::ReasonCode;
use runner_record::event::{Budget, Usage};

use super::Stop;
use super::cost::Cost;

pub(super) struct Ledger {
    budget: Budget,
    started: Instant,
    uncounted: Duration,
    steps: u32,
    dollars: f64,
    unpriced_tokens: u64,
    assumed_a_price: bool,
}

impl Ledger {
    pub fn new(budget: Budget) -> Self {
        let started = Instant::now();
        Self {
            budget,
            started,
            uncounted: Duration::ZERO,
            steps: 0,
            dollars: 0.0,
            unpriced_tokens: 0,
            assumed_a_price: false,
        }
    }

    pub fn charge(&mut self, usage: Usage, cost: Cost) {
        self.steps = self.steps.saturating_add(1);
        self.dollars += cost.budgeted();
        if cost.dollars.is_none() {
            self.unpriced_tokens = self.unpriced_tokens.saturating_add(usage.total());
            self.assumed_a_price |= cost.assumed_dollars > 0.0;
        }
    }

    pub fn discount(&mut self, time: Duration) {
        self.uncounted = self.uncounted.saturating_add(time);
    }

    pub fn steps_left(&self) -> u32 {
        self.budget.steps.saturating_sub(self.steps)
    }

    /// The share of the dollars, tokens or minutes that is gone, whichever is greatest.
    pub fn share_spent(&self) -> f64 {
        let minutes = self.elapsed().as_secs_f64() / 60.0;
        let tokens = self.unpriced_tokens as f64 / self.budget.tokens as f64;
        (self.dollars / self.budget.dollars).max(tokens).max(minutes / self.budget.minutes)
    }

    pub fn time_left(&self) -> Duration {
        // A year stands in for "inf", so that a deadline can still be worked out.
        const YEAR: f64 = 365.0 * 24.0 * 3600.0;
        let allowed = Duration::try_from_secs_f64((self.budget.minutes * 60.0).clamp(0.0, YEAR));
        allowed.unwrap_or_default().saturating_sub(self.elapsed())
    }

    fn elapsed(&self) -> Duration {
        self.started.elapsed().saturating_sub(self.uncounted)
    }

    /// Whether another model call may start.
    pub fn check(&self) -> Result<(), Stop> {
        let Budget { steps, dollars, tokens, .. } = self.budget;
        if self.steps >= steps {
            Err(spent(ReasonCode::BudgetSteps, format!("{steps} model calls"), "steps"))
        } else if self.dollars >= dollars || dollars.is_nan() {
            let assumption = ", counted at the dearest price for want of the model's own under [prices],";
            let amount = format!("${dollars:.2}{}", if self.assumed_a_price { assumption } else { "" });
            Err(spent(ReasonCode::BudgetDollars, amount, "dollars"))
        } else if self.unpriced_tokens >= tokens {
            Err(spent(ReasonCode::BudgetTokens, format!("{tokens} tokens"), "tokens"))
        } else if self.time_left().is_zero() {
            Err(self.out_of_time())
        } else {
            Ok(())
        }
    }

    pub fn out_of_time(&self) -> Stop {
        spent(ReasonCode::BudgetMinutes, format!("{} minutes", self.budget.minutes), "minutes")
    }
}

fn spent(code: ReasonCode, amount: String, key: &str) -> Stop {
    Stop::Budget {
        code,
        message: format!("the budget of {amount} is spent; `{key}` under [budget] raises it"),
    }
}
