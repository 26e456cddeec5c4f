//! Language models behind one interface.

mod conversation;
mod prices;
mod replay;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use runner_record::Failure;
use runner_record::log::Log;

pub use conversation::{Conversation, Ending, Reply, Tool, ToolResult, Turn};
pub use prices::{Price, Prices};
pub use replay::Replay;
pub use settings::ModelSettings;

#[async_trait]
pub trait Model: Send + Sync {
    /// `PROVIDER/NAME`.
    fn name(&self) -> &str;

    /// Whether the replies are recorded, so that they cost nothing and show nothing about a model.
    fn is_replay(&self) -> bool {
        false
    }

    /// The next reply. Failures that may pass have been retried already, with a notice in `log`.
    async fn reply(&self, conversation: &Conversation, log: &Log) -> Result<Reply, ModelError>;
}

#[derive(Debug)]
pub enum ModelError {
    /// The conversation does not fit the model's context; in the server's words.
    Overflow(runner_record::Untrusted),
    Failed(Failure),
}

/// The default model of the vendor whose key is in the environment.
pub fn default_spec(_env: &BTreeMap<String, String>) -> Option<String> {
    None
}

/// The model that `PROVIDER/NAME` or `replay/PATH` names, or else the default one. Sends nothing.
pub fn connect(
    spec: Option<&str>,
    _env: &BTreeMap<String, String>,
    _settings: &ModelSettings,
) -> Result<Arc<dyn Model>, Failure> {
    match spec.and_then(|spec| spec.strip_prefix("replay/")) {
        Some(path) => Ok(Arc::new(Replay::open(path.as_ref())?)),
        None => Err(Failure::input("no_model", "no provider is available")),
    }
}
