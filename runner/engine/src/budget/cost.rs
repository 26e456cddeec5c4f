//! What a model's reply costs, and what the budget is charged where that is unknown.

use runner_remote::model::{Completion, Model, Prices};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cost {
    pub dollars: Option<f64>,
    /// What may have been billed besides.
    pub assumed_dollars: f64,
}

impl Cost {
    pub fn of(reply: &Completion, model: &dyn Model, prices: &Prices) -> Self {
        let dollars = match model.is_replay() {
            true => Some(0.0),
            false => prices.dollars(model.name(), reply.usage, reply.billed_dollars),
        };
        let dearest = || if model.is_local() { 0.0 } else { Prices::dearest(reply.usage) };
        let each = dollars.unwrap_or_else(dearest);
        let unknown_calls = f64::from(reply.broken_attempts) + f64::from(dollars.is_none());
        Self { dollars, assumed_dollars: each * unknown_calls }
    }

    pub fn budgeted(self) -> f64 {
        self.dollars.unwrap_or(0.0) + self.assumed_dollars
    }
}

pub(super) fn unknown_price_notice(model: &dyn Model, tokens: u64) -> String {
    let instead = match model.is_local() {
        true => format!("a budget of {tokens} tokens stands in for the one in dollars"),
        false => "the budget is held as if it were the dearest model in the price table".to_owned(),
    };
    format!(
        "the price of {} is unknown, so {instead}; [prices] in the configuration can give it",
        model.name()
    )
}
