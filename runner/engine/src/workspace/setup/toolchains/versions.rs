//! What a sandbox has, learned by asking its programs.

use std::collections::BTreeMap;
use std::time::Duration;

use runner_analysis::project::{Version, VersionRequirement};
use runner_record::Failure;
use runner_sandbox::{Command, Sandbox};
use serde::{Deserialize, Serialize};

const TIMEOUT: Duration = Duration::from_secs(60);

/// The toolchains that a sandbox has before anything is installed in it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Preinstalled {
    /// By each tool's name.
    pub versions: BTreeMap<String, String>,
    /// The variables that make version managers pick those.
    pub selections: BTreeMap<String, String>,
}

impl Preinstalled {
    /// `sandbox` holds no repository.
    pub async fn find(sandbox: &mut Sandbox, wants: &[VersionRequirement]) -> Result<Self, Failure> {
        let mut found = Self::default();
        for want in wants {
            let (version, selection) = best_version(sandbox, want).await?;
            found.versions.extend(version.map(|version| (want.tool.name.to_owned(), version.to_string())));
            found.selections.extend(want.tool.quirks.selector.map(str::to_owned).zip(selection));
        }
        Ok(found)
    }
}

/// The sandbox's best version, and what its version manager must be told to pick that.
pub async fn best_version(
    sandbox: &mut Sandbox,
    want: &VersionRequirement,
) -> Result<(Option<Version>, Option<String>), Failure> {
    let (tool, command) = (want.tool, want.tool.version_command);
    let Some(selector) = tool.quirks.selector else { return Ok((version(sandbox, command).await?, None)) };
    let selecting = |choice: Version| format!("export {selector}={choice}; {command}");
    if let Some(pin) = want.pin {
        let pinned = version(sandbox, &selecting(pin)).await?;
        if want.is_met_by(pinned) {
            return Ok((pinned, (!want.has_version_file).then(|| pin.to_string())));
        }
    }
    let default = version(sandbox, command).await?;
    if let Some(line) = want.line(default).filter(|_| !want.is_met_by(default)) {
        let other = version(sandbox, &selecting(line)).await?;
        if want.is_met_by(other) {
            return Ok((other, Some(line.to_string())));
        }
    }
    let selection =
        match tool.quirks.default_selection.filter(|_| want.has_version_file && want.pin.is_some()) {
            Some(query) => stdout_of(sandbox, query).await?,
            None => None,
        };
    Ok((default, selection))
}

pub(super) async fn has_conda(sandbox: &mut Sandbox) -> Result<bool, Failure> {
    Ok(stdout_of(sandbox, "command -v micromamba mamba conda").await?.is_some())
}

pub(super) async fn version(sandbox: &mut Sandbox, command: &str) -> Result<Option<Version>, Failure> {
    Ok(stdout_of(sandbox, command).await?.and_then(|answer| Version::find(&answer)))
}

/// What a script prints, if it succeeds.
pub(super) async fn stdout_of(sandbox: &mut Sandbox, script: &str) -> Result<Option<String>, Failure> {
    let command = Command::shell(format!("exec 2>/dev/null; {script}")).keep_output(4096).timeout(TIMEOUT);
    let finished = sandbox.run_unlogged(&command).await?;
    Ok((finished.exit_code == 0).then(|| finished.output.as_data().trim().to_owned()))
}
