//! The one loop behind every role: a model calls tools until it submits its result.

mod arguments;
mod chat;
mod models;
mod present;
mod restart;
mod stuck;
mod task;
#[cfg(test)]
mod tests;
mod tools;
mod toolset;
mod tuning;
mod turn;

use runner_record::Failure;
use runner_record::log::Log;

use crate::budget::BudgetTracker;
pub use arguments::ToolArgs;
use chat::Chat;
pub use models::RoleModels;
pub use task::{AgentStop, AgentTask};
pub use tools::{sandbox_tool_definitions, sandbox_tools};
pub use toolset::{ToolAnswer, ToolLimits, Toolset};
pub use tuning::Tuning;
use turn::AgentLoop;

/// What all the conversations of one run share.
pub struct Agent {
    pub models: RoleModels,
    pub budget: BudgetTracker,
    pub tuning: Tuning,
    pub log: Log,
}

impl Agent {
    /// Lets the role's model call `tools` until it submits an `S` that `check` accepts. `S` is the
    /// role's `submit_*` tool, and `check`'s inner error goes back to the model.
    pub async fn converse<S: ToolArgs, T: Toolset>(
        &self,
        task: AgentTask,
        tools: T,
        check: impl AsyncFnMut(&S, &mut T::Sandbox) -> Result<Result<(), String>, Failure>,
    ) -> Result<S, AgentStop> {
        let offered = tools.definitions().into_iter().chain([S::definition()]).collect();
        let chat = Chat::start(&self.models, &self.budget, &self.log, self.tuning, task, offered)?;
        let mut agent_loop = AgentLoop::new(chat, tools, check);
        loop {
            if let Some(submission) = agent_loop.turn().await? {
                return Ok(submission);
            }
        }
    }
}
