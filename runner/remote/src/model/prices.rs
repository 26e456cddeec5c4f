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
    pub input: PriceRate,
    pub output: PriceRate,
    pub cache_read: Option<PriceRate>,
    pub cache_write: Option<PriceRate>,
    pub long_prompt: Option<Surcharge>,
}

/// A call with more than `above` input tokens costs this many times as much.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Surcharge {
    pub above: u64,
    pub input: PriceRate,
    pub output: PriceRate,
}

/// Finite and not negative, so that no price can switch the budget off.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct PriceRate(f64);

impl<'de> Deserialize<'de> for PriceRate {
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

    /// By the operator's price, else as the server billed it, else by the built-in table.
    pub fn dollars(&self, model: &str, usage: Usage, billed: Option<f64>) -> Option<f64> {
        let listed = |prices: &Self| prices.0.get(model).map(|price| price.dollars(usage));
        listed(self).or(billed).or_else(|| listed(&BUILT_IN))
    }

    /// The most that any model in the built-in table would charge for this call.
    pub fn dearest(usage: Usage) -> f64 {
        BUILT_IN.0.values().map(|price| price.dollars(usage)).fold(0.0, f64::max)
    }
}

impl Price {
    pub fn dollars(&self, usage: Usage) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let parts = [
            (fresh, self.input),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write, self.cache_write.unwrap_or(self.input)),
        ];
        let input: f64 = parts.iter().map(|(tokens, rate)| *tokens as f64 * rate.0).sum();
        let output = usage.output as f64 * self.output.0;
        match self.long_prompt.filter(|long| usage.input > long.above) {
            Some(long) => (input * long.input.0 + output * long.output.0) / 1e6,
            None => (input + output) / 1e6,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_token_has_its_own_rate() {
        let prices: Prices =
            toml::from_str("'compatible/m' = { input = 2, output = 10, cache_read = 0.5 }").unwrap();
        let usage =
            Usage { input: 4_000_000, output: 100_000, cache_read: 2_000_000, cache_write: 1_000_000 };
        assert_eq!(prices.of("compatible/m").unwrap().dollars(usage), 2.0 + 1.0 + 2.0 + 1.0);
        assert_eq!(prices.of("compatible/m2"), None);
        let dearer: Price =
            toml::from_str("input = 2\noutput = 10\ncache_read = 0.5\ncache_write = 7").unwrap();
        assert_eq!(dearer.dollars(usage), 2.0 + 1.0 + 7.0 + 1.0);
    }

    #[test]
    fn a_long_prompt_raises_the_whole_calls_price() {
        let price: Price = toml::from_str(
            "input = 1\noutput = 1\nlong_prompt = { above = 1_000_000, input = 2, output = 3 }",
        )
        .unwrap();
        let dollars = |input| price.dollars(Usage { input, output: 1_000_000, ..Usage::default() });
        assert_eq!((dollars(1_000_000), dollars(2_000_000)), (2.0, 7.0));
    }

    #[test]
    fn every_default_model_has_a_price() {
        for provider in crate::model::wire::PROVIDERS {
            let spec = provider.vendor.as_ref().map(|it| format!("{}/{}", provider.name, it.default_model));
            assert!(spec.is_none_or(|spec| Prices::default().of(&spec).is_some()), "{}", provider.name);
        }
    }

    #[test]
    fn the_operator_outranks_the_built_in_table() {
        let (name, listed) = BUILT_IN.0.first_key_value().unwrap();
        assert_eq!(Prices::default().of(name), Some(*listed));
        let free: Prices = toml::from_str(&format!("'{name}' = {{ input = 0, output = 0 }}")).unwrap();
        assert_eq!(free.of(name).unwrap().input, PriceRate(0.0));
        assert_eq!(free.dollars(name, Usage::default(), Some(7.0)), Some(0.0));
        assert_eq!(Prices::default().dollars(name, Usage::default(), Some(7.0)), Some(7.0));
    }

    #[test]
    fn a_price_that_would_disable_the_budget_is_refused() {
        for bad in ["-1", "nan", "inf"] {
            assert!(toml::from_str::<Price>(&format!("input = {bad}\noutput = 1")).is_err(), "{bad}");
        }
    }
}
