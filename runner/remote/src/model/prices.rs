//! What a model's tokens cost.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use runner_record::event::Usage;
use serde::{Deserialize, Deserializer, Serialize};

/// The operator's prices by `PROVIDER/NAME`, laid over the built-in table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Prices(pub BTreeMap<String, Price>);

/// Dollars for a million tokens. Cached tokens cost as much as other input unless they are priced.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Dollars,
    pub output: Dollars,
    pub cache_read: Option<Dollars>,
    pub cache_write: Option<Dollars>,
}

/// Finite and not negative, so that no price can switch the budget off.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Dollars(f64);

impl<'de> Deserialize<'de> for Dollars {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match f64::deserialize(deserializer)? {
            amount if amount.is_finite() && amount >= 0.0 => Ok(Self(amount)),
            _ => Err(serde::de::Error::custom("a price is dollars for a million tokens, 0 or more")),
        }
    }
}

static BUILT_IN: LazyLock<Prices> =
    LazyLock::new(|| toml::from_str(include_str!("prices.toml")).expect("the built-in prices are valid"));

impl Prices {
    /// Names must match exactly: a near miss may be a model with quite another price.
    pub fn of(&self, model: &str) -> Option<Price> {
        self.0.get(model).or_else(|| BUILT_IN.0.get(model)).copied()
    }
}

impl Price {
    pub fn dollars(&self, usage: Usage) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let parts = [
            (fresh, self.input),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write, self.cache_write.unwrap_or(self.input)),
            (usage.output, self.output),
        ];
        parts.iter().map(|(tokens, rate)| *tokens as f64 * rate.0).sum::<f64>() / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_token_has_its_own_rate() {
        let prices: Prices =
            toml::from_str("'compatible/m' = { input = 2, output = 10, cache_read = 0.5 }").unwrap();
        let usage = Usage { input: 4_000_000, output: 100_000, cache_read: 2_000_000, cache_write: 1_000_000 };
        assert_eq!(prices.of("compatible/m").unwrap().dollars(usage), 2.0 + 1.0 + 2.0 + 1.0);
        assert_eq!(prices.of("compatible/m2"), None);
    }

    #[test]
    fn the_operator_outranks_the_built_in_table() {
        let (name, listed) = BUILT_IN.0.first_key_value().unwrap();
        assert_eq!(Prices::default().of(name), Some(*listed));
        let free: Prices = toml::from_str(&format!("'{name}' = {{ input = 0, output = 0 }}")).unwrap();
        assert_eq!(free.of(name).unwrap().input, Dollars(0.0));
    }

    #[test]
    fn a_price_that_would_disable_the_budget_is_refused() {
        for bad in ["-1", "nan", "inf"] {
            assert!(toml::from_str::<Price>(&format!("input = {bad}\noutput = 1")).is_err(), "{bad}");
        }
    }
}
