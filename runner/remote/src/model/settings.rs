use serde::{Deserialize, Serialize};

/// How a model's API is called.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// Further attempts after a failure that may pass.
    pub retries: u32,
    /// All the waits between the attempts of one call, together.
    pub max_wait_seconds: u64,
    /// How long a server may send nothing. Each provider has its own default.
    pub silence_seconds: Option<u64>,
    /// How hard the model thinks, in the vendor's own word, such as `low` or `high`.
    pub effort: Option<String>,
    pub stream: bool,
}

impl Default for ModelSettings {
    fn default() -> Self {
        Self { retries: 6, max_wait_seconds: 300, silence_seconds: None, effort: None, stream: true }
    }
}
