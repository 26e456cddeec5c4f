//! What the operator chooses about sandboxes, and what a caller chooses about one of them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use runner_policy::{Policy, Stage};
use runner_record::TreeId;

use crate::Snapshot;

/// Where the repository is, unless [`Settings::workdir`] says otherwise.
pub const DEFAULT_WORKDIR: &str = "/work";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Backend {
    /// Docker when an image is named, otherwise native.
    #[default]
    Auto,
    Docker,
    Native,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Backend::Auto => "auto",
            Backend::Docker => "docker",
            Backend::Native => "native",
        }
    }
}

impl FromStr for Backend {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Backend::Auto, Backend::Docker, Backend::Native]
            .into_iter()
            .find(|backend| backend.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| format!("{text:?} is not a backend; use auto, docker or native"))
    }
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub backend: Backend,
    pub image: Option<String>,
    /// An OCI runtime for Docker, such as gVisor's `runsc`.
    pub runtime: Option<String>,
    pub workdir: Option<String>,
    /// Start from the files that the image has in `workdir`, less their `.git`.
    pub seed_from_image: bool,
    /// Bash that runs before each command, in the same shell.
    pub shell_init: Option<String>,
    /// Variables for commands. They outrank those of [`Start`].
    pub env: BTreeMap<String, String>,
    pub policy: Arc<Policy>,
    /// Tells commands of the proxy in every stage, so that each request that they make is seen.
    pub audit: bool,
    /// Where the native backend keeps the host's packaged settings. Without it, sandboxes get none.
    pub cache_dir: Option<PathBuf>,
    /// Holds the private storage of native sandboxes, and is swept at each start.
    /// Snapshots are cheapest on the same file system.
    pub scratch_root: PathBuf,
    /// Used to find toolchains, the engine and the upstream proxy. Commands never see it.
    pub host_env: BTreeMap<String, String>,
}

impl Settings {
    /// Every choice at its default.
    pub fn new(policy: Arc<Policy>, scratch_root: PathBuf, host_env: BTreeMap<String, String>) -> Self {
        Self {
            backend: Backend::Auto,
            image: None,
            runtime: None,
            workdir: None,
            seed_from_image: false,
            shell_init: None,
            env: BTreeMap::new(),
            policy,
            audit: false,
            cache_dir: None,
            scratch_root,
            host_env,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Start {
    pub stage: Stage,
    /// A word for the log, such as `triage` or `base tests`.
    pub purpose: String,
    /// The git tree that the caller will put there, for the log.
    pub tree: Option<TreeId>,
    pub from: Option<Snapshot>,
    /// Variables for commands. `$PATH` in a value stands for the backend's own search path.
    pub env: BTreeMap<String, String>,
    /// Lets the proxy allow every read and note its host. Only for a sandbox that holds no repository.
    pub learn: bool,
}

impl Start {
    pub fn new(stage: Stage, purpose: impl Into<String>) -> Self {
        Self { stage, purpose: purpose.into(), tree: None, from: None, env: BTreeMap::new(), learn: false }
    }
}
