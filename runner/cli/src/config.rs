//! The configuration files: the user's own, then `--config`, each laid over the one before.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use runner_analysis::project::CommandOverrides;
use runner_engine::settings::{CommitSettings, RoundLimits};
use runner_engine::workspace::Service;
use runner_policy::{Size, input};
use runner_record::event::{Budget, Role};
use runner_record::{Failure, ReasonCode};
use runner_remote::model::{Endpoints, ModelSettings, Prices};
use runner_sandbox::Backend;
use serde::{Deserialize, Deserializer};

use crate::host::Host;

pub const FILE_NAME: &str = "config.toml";
const MAX_BYTES: u64 = 1 << 20;
/// A year: longer than any run, and short enough for every timer.
const MAX_MINUTES: f64 = 525_600.0;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Configuration {
    pub model: Option<String>,
    pub fallback_model: Option<String>,
    pub models: BTreeMap<Role, String>,
    pub provider: ModelSettings,
    pub endpoints: Endpoints,
    pub prices: Prices,
    pub commands: CommandOverrides,
    pub sandbox: SandboxTable,
    pub services: Vec<Service>,
    pub auto_fix: RoundLimits,
    pub budget: Budget,
    pub commits: CommitSettings,
    pub attestation: AttestationTable,
    pub cache: CacheTable,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxTable {
    #[serde(deserialize_with = "backend")]
    pub backend: Option<Backend>,
    pub image: Option<String>,
    pub runtime: Option<String>,
    pub workdir: Option<String>,
    pub seed_from_image: bool,
    pub shell_init: Option<String>,
    pub env: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AttestationTable {
    pub key: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheTable {
    pub size: Option<Size>,
}

fn backend<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Backend>, D::Error> {
    String::deserialize(deserializer)?.parse().map(Some).map_err(serde::de::Error::custom)
}

impl Configuration {
    pub fn load(named: Option<&Path>, host: &Host) -> Result<Self, Failure> {
        let users = Some(host.config_dir().join(FILE_NAME)).filter(|path| path.exists());
        let mut merged = toml::Table::new();
        let mut key = None;
        for path in users.as_deref().into_iter().chain(named) {
            let (text, name) = (input::read_text(path, MAX_BYTES)?, path.display().to_string());
            // Each file is checked alone, so that an error can name its line.
            let alone: Self = input::parse_toml(&text, &name)?;
            check_budget(alone.budget)
                .map_err(|problem| Failure::input(ReasonCode::BadConfig, format!("{name}: {problem}")))?;
            key = alone.attestation.key.map(|key| beside(path, &key, host)).or(key);
            let upper = input::parse_toml(&text, &name)?;
            drop_redefined_endpoints(&mut merged, &upper);
            lay_over(&mut merged, upper);
        }
        let config: Self =
            merged.try_into().map_err(|error| Failure::input(ReasonCode::BadConfig, format!("{error}")))?;
        Ok(Self { attestation: AttestationTable { key }, ..config })
    }
}

/// A path in a file is taken from the file's own folder.
fn beside(file: &Path, path: &Path, host: &Host) -> PathBuf {
    match (path.strip_prefix("~"), host.var("HOME")) {
        (Ok(rest), Some(home)) => Path::new(home).join(rest),
        _ => file.parent().unwrap_or(Path::new("")).join(path),
    }
}

/// No comparison with NaN is true, so it would switch a budget off.
fn check_budget(budget: Budget) -> Result<(), String> {
    if !(budget.dollars.is_finite() && budget.dollars >= 0.0) {
        return Err("budget.dollars must be a number, 0 or more".into());
    }
    if !(0.0..=MAX_MINUTES).contains(&budget.minutes) {
        return Err(format!("budget.minutes must be a number from 0 to {MAX_MINUTES}"));
    }
    Ok(())
}

/// An endpoint is replaced whole, or one file's key would go to another file's server.
fn drop_redefined_endpoints(lower: &mut toml::Table, upper: &toml::Table) {
    if let (Some(toml::Value::Table(lower)), Some(toml::Value::Table(upper))) =
        (lower.get_mut("endpoints"), upper.get("endpoints"))
    {
        lower.retain(|name, _| !upper.keys().any(|redefined| redefined.eq_ignore_ascii_case(name)));
    }
}

/// Tables merge key by key. Any other value, a list too, is replaced.
fn lay_over(lower: &mut toml::Table, upper: toml::Table) {
    for (key, value) in upper {
        match (lower.get_mut(&key), value) {
            (Some(toml::Value::Table(lower)), toml::Value::Table(upper)) => lay_over(lower, upper),
            (_, value) => drop(lower.insert(key, value)),
        }
    }
}
