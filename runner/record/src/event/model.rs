//! Conversations with a model.

use serde::{Deserialize, Serialize};

use crate::Untrusted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Setup,
    Triage,
    Implement,
    Review,
    /// A fix round.
    Fix,
    Improve,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelReply {
    pub text: Untrusted,
    pub calls: Vec<CallRecord>,
    pub stop: Untrusted,
    pub usage: Usage,
    /// Unknown when the model has no known price.
    pub dollars: Option<f64>,
    /// What the budget was charged besides: the dearest price for an unknown one, and attempts that broke.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub assumed_dollars: f64,
    pub duration_ms: u64,
}

fn is_zero(dollars: &f64) -> bool {
    *dollars == 0.0
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallRecord {
    pub id: Untrusted,
    pub name: Untrusted,
    /// As the model wrote them, which may not be JSON.
    pub arguments: Untrusted,
}

/// Tokens. `input` includes those read from and written to the cache; `output` includes reasoning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
    }
}
