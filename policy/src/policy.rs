//! The whole policy, and its plain tables.

use serde::{Deserialize, Serialize};

use crate::input::{self, InputError};
use crate::{Network, Patch, Size, Syscalls};

const DEFAULT: &str = include_str!("../default.toml");

/// A whole policy. default.toml gives the reason for each default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub limits: Limits,
    pub isolation: IsolationPolicy,
    pub network: Network,
    pub models: ModelPolicy,
    pub patch: Patch,
    #[serde(default)]
    pub syscalls: Syscalls,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub memory: Size,
    /// Threads count too.
    pub processes: u32,
    /// For one command.
    pub seconds: u64,
    pub disk: Size,
    /// What is kept of one command's output.
    pub output: Size,
    /// May be a fraction, and may be more than the machine has.
    pub cpus: f64,
}

impl Limits {
    /// The first limit that is higher than `other`'s: its key, and both values.
    pub fn first_above(&self, other: &Self) -> Option<(&'static str, String, String)> {
        fn above<T: PartialOrd + ToString>(key: &str, ours: T, theirs: T) -> Option<(&str, String, String)> {
            let is_within = ours <= theirs;
            (!is_within).then(|| (key, ours.to_string(), theirs.to_string()))
        }
        let Self { memory, processes, seconds, disk, output, cpus } = *self;
        above("limits.memory", memory, other.memory)
            .or(above("limits.processes", processes, other.processes))
            .or(above("limits.seconds", seconds, other.seconds))
            .or(above("limits.disk", disk, other.disk))
            .or(above("limits.output", output, other.output))
            .or(above("limits.cpus", cpus, other.cpus))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IsolationPolicy {
    /// The layers without which a sandbox refuses to start.
    pub minimum: Vec<String>,
}

impl IsolationPolicy {
    /// Every layer that a sandbox can report.
    pub const LAYERS: &[&str] = &["namespaces", "seccomp", "landlock", "cgroups"];
}

/// An empty list allows anything.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelPolicy {
    /// `provider/name`, where a final `*` stands for any ending.
    pub allowed: Vec<String>,
    /// SHA-256 digests of prompt files.
    pub prompts: Vec<String>,
}

impl ModelPolicy {
    pub fn allows_model(&self, spec: &str) -> bool {
        let names =
            |entry: &String| entry.strip_suffix('*').map_or(entry == spec, |start| spec.starts_with(start));
        self.allowed.is_empty() || self.allowed.iter().any(names)
    }

    pub fn allows_prompt(&self, digest: &str) -> bool {
        let names = |entry: &String| entry.trim_start_matches("sha256:").eq_ignore_ascii_case(digest);
        self.prompts.is_empty() || self.prompts.iter().any(names)
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::from_toml(DEFAULT).expect("a test reads the default policy")
    }
}

impl Policy {
    /// A whole policy, as `to_toml` wrote it.
    pub fn from_toml(whole: &str) -> Result<Self, InputError> {
        input::parse_toml(whole, "the policy")
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("a policy is plain data")
    }

    /// SHA-256 of `to_toml`, in hex.
    pub fn digest(&self) -> String {
        hex::encode(ring::digest::digest(&ring::digest::SHA256, self.to_toml().as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_written_policy_reads_back_the_same() {
        let file = "network.allow = [{ host = '*.example.com', paths = ['/a b/'], reason = 'r' }]\npatch.protected = ['a']";
        for policy in [Policy::default(), Policy::overlaid(file, "policy.toml").unwrap()] {
            assert_eq!(Policy::from_toml(&policy.to_toml()).unwrap(), policy);
            assert_eq!(Policy::overlaid(&policy.to_toml(), "policy.toml").unwrap(), policy);
        }
    }

    #[test]
    fn the_digest_follows_the_meaning_and_not_the_spelling() {
        let digest = |text| Policy::overlaid(text, "policy.toml").unwrap().digest();
        assert_eq!(digest("# same\n[limits]\nmemory = '8 gb'"), Policy::default().digest());
        assert_ne!(digest("limits.memory = '9G'"), Policy::default().digest());
    }

    #[test]
    fn named_models_and_prompts_exclude_the_rest() {
        let file = "[models]\nallowed = ['anthropic/*', 'openai/a']\nprompts = ['sha256:AB']";
        let models = Policy::overlaid(file, "policy.toml").unwrap().models;
        assert!(models.allows_model("anthropic/b") && models.allows_model("openai/a"));
        assert!(!models.allows_model("openai/ab"));
        assert!(models.allows_prompt("ab") && !models.allows_prompt("cd"));
        assert!(Policy::default().models.allows_model("any/thing"));
    }
}
