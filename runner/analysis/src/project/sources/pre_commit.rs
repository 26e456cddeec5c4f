//! The hooks of `.pre-commit-config.yaml`. pre-commit itself clones each one, so the tools are run directly.

use super::yaml;
use crate::project::files::{Folder, items, strings};

pub const FILE: &str = ".pre-commit-config.yaml";

pub struct Hook {
    pub id: String,
    /// The tool's release, when the hook's revision names one.
    pub version: Option<String>,
    pub args: Vec<String>,
    /// Plug-ins.
    pub packages: Vec<String>,
    pub source: &'static str,
}

pub fn hooks(root: Folder) -> Vec<Hook> {
    let config = yaml::parse(root.text(FILE));
    let mut hooks = Vec::new();
    for repo in items(&config["repos"]) {
        let version = repo["rev"].as_str().map(|rev| rev.trim_start_matches('v'));
        let version =
            version.filter(|rev| rev.contains('.') && rev.chars().all(|c| c.is_ascii_digit() || c == '.'));
        hooks.extend(items(&repo["hooks"]).map(|hook| Hook {
            id: hook["id"].as_str().unwrap_or("").to_owned(),
            version: version.map(str::to_owned),
            args: strings(&hook["args"]).map(str::to_owned).collect(),
            packages: strings(&hook["additional_dependencies"]).map(str::to_owned).collect(),
            source: FILE,
        }));
    }
    hooks
}
