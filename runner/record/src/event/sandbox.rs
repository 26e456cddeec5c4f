//! What ran in a sandbox, under which isolation, and what was refused.

use runner_policy::Stage;
use serde::{Deserialize, Serialize};

use crate::Untrusted;

/// The isolation that a sandbox really obtained.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Isolation {
    /// `docker` or `native`.
    pub backend: String,
    /// Named as in the policy's minimum, such as `seccomp` and `landlock`.
    pub layers: Vec<String>,
    pub image: Option<String>,
    pub image_digest: Option<String>,
    /// What is weaker than it could be, or goes unseen.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandEnd {
    pub sandbox: u32,
    /// 128 plus the signal's number, for a command that was killed.
    pub exit_code: i32,
    pub timed_out: bool,
    pub duration_ms: u64,
    /// Absent where a `tool_answered` or `gate_checked` event holds it.
    pub output: Option<Untrusted>,
    pub refusals: Vec<Refusal>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Refusal {
    Network {
        stage: Stage,
        host: Untrusted,
        port: u16,
        method: Untrusted,
        reason: String,
    },
    Syscall {
        name: Untrusted,
    },
    /// `key` is the policy key that raises it, such as `limits.memory`.
    Limit {
        key: String,
        value: String,
    },
    PatchPath {
        path: Untrusted,
        reason: String,
    },
}

impl Refusal {
    /// Ends the reason of a network refusal that stands under any policy.
    pub const NO_RULE: &str = ", and no rule can allow that";

    /// One line, for the person and for the model.
    pub fn explain(&self) -> Untrusted {
        Untrusted::new(match self {
            Refusal::Network { stage, host, port, method, reason } => format!(
                "{} {}:{port} was refused in the {} stage: {reason}",
                method.as_data(),
                host.as_data(),
                stage.name()
            ),
            Refusal::Syscall { name } => format!("the policy refuses the system call {}", name.as_data()),
            Refusal::Limit { key, value } => {
                format!("the limit of {value} was hit; the policy key {key} raises it")
            }
            Refusal::PatchPath { path, reason } => format!("{} was refused: {reason}", path.as_data()),
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandKind {
    Setup,
    Build,
    Test,
    Lint,
    Format,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandChoice {
    pub kind: CommandKind,
    pub command: Untrusted,
    /// The file that it came from, the configuration, or the set-up role.
    pub source: Untrusted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SetupResult {
    pub tree: String,
    pub installed: bool,
    /// Unknown when the test runner has no way to load tests without running them.
    pub tests_load: Option<bool>,
    pub cached: bool,
    /// Set-up ran again, because the change touches a manifest.
    pub repeated: bool,
}
