//! Giving sandboxes the toolchains that the project asks for: their own where those fit, and else conda's.

mod install;
mod look;

pub use look::best_version;

use std::collections::BTreeMap;

use runner_analysis::project::{Package, Version, Want};
use runner_policy::Stage;
use runner_record::event::Toolchain;
use runner_record::{Failure, Untrusted};
use runner_sandbox::{Backend, Sandbox, Snapshot, Start};

use super::detect::plan_on;
use super::{SetupState, Workspace};
use crate::mirrors::{Operator, conda};
use install::{Installed, Order};

const NO_CLIENT: &str = "no micromamba, mamba or conda is here to install it";

#[derive(Default)]
pub(super) struct Toolchains {
    wants: Vec<Want>,
    /// The packages that the sandbox lacks.
    packages: Vec<Package>,
    /// The sandbox's own versions, by name.
    own: BTreeMap<String, String>,
    /// What makes version managers pick those.
    selections: BTreeMap<String, String>,
    installed: Option<Installed>,
    /// Why nothing could be installed.
    obstacle: Option<String>,
}

impl Toolchains {
    /// What every sandbox that has no later snapshot starts from.
    pub fn snapshot(&self) -> Option<Snapshot> {
        self.installed.as_ref().map(|installed| installed.snapshot.clone())
    }

    pub fn env(&self) -> BTreeMap<String, String> {
        let mut env = self.selections.clone();
        env.extend(self.installed.iter().flat_map(Installed::env));
        // uv would try to download the very release that a version file names.
        let pin = self.wants.iter().find(|want| want.tool.name == "python").and_then(|want| want.pin);
        if let (Some(pin), Some(version)) = (pin, self.version("python"))
            && !format!("{version}.").starts_with(&format!("{pin}."))
        {
            env.insert("UV_PYTHON".to_owned(), version.to_string());
        }
        env
    }

    /// Changes with any version.
    pub fn identity(&self) -> serde_json::Value {
        serde_json::json!([self.own, self.installed.as_ref().map(|installed| &installed.versions)])
    }

    fn installed_version(&self, name: &str) -> Option<&String> {
        self.installed.as_ref()?.versions.get(name)
    }

    fn version(&self, name: &str) -> Option<Version> {
        Version::find(self.installed_version(name).or(self.own.get(name))?)
    }

    fn unmet(&self) -> impl Iterator<Item = &Want> {
        self.wants.iter().filter(|want| !want.is_met_by(self.version(want.tool.name)))
    }

    fn orders(&self) -> Vec<Order> {
        let is_needed = |want: &&Want| {
            self.unmet().any(|one| one == *want || one.tool.quirks.runs_on == Some(want.tool.name))
        };
        let tools = self.wants.iter().filter(is_needed).map(|want| Order {
            name: want.tool.name.to_owned(),
            specs: want.specs(self.version(want.tool.name)),
        });
        let packages = self.packages.iter().map(|one| Order { name: one.name.clone(), specs: one.specs() });
        tools.chain(packages).collect()
    }
}

impl Workspace {
    /// What cannot be had is no error, since the project may work without it.
    pub(super) async fn provide_toolchains(&mut self) -> Result<(), Failure> {
        let (wants, packages) = (&self.configured.toolchains, &self.configured.packages);
        if wants.is_empty() && packages.is_empty() {
            return Ok(());
        }
        let mut sandbox = self.launcher.start(Start::new(Stage::Check, "toolchains")).await?;
        let mut found = look::around(&mut sandbox, wants, packages).await?;
        let orders = found.orders();
        let has_client = !orders.is_empty() && look::has_conda(&mut sandbox).await?;
        sandbox.close().await;
        if !orders.is_empty() {
            let installed = match self.obstacle(has_client) {
                Some(obstacle) => Err(obstacle.to_owned()),
                None => (Box::pin(self.install_toolchains(&orders)).await)
                    .unwrap_or_else(|failure| Err(failure.message.as_data().to_owned())),
            };
            (found.obstacle, found.installed) = (installed.as_ref().err().cloned(), installed.ok().flatten());
        }

        let version = |want: &Want| Some((want.tool.name, found.version(want.tool.name)?.to_string()));
        self.machine.versions = found.wants.iter().filter_map(version).collect();
        if self.configured.wants_versions || found.unmet().next().is_some() {
            let given = self.settings.given();
            self.configured =
                plan_on(&self.launcher, &self.repo, &self.start.tree, &given, &self.machine).await?;
            self.plan = self.configured.clone();
        }
        self.registries.toolchains = (found.snapshot(), found.env());
        self.toolchains = found;
        let mut remedies: Vec<_> = self
            .toolchains_used(&SetupState::nothing_to_do())
            .into_iter()
            .filter_map(|one| one.remedy)
            .collect();
        remedies.dedup();
        remedies.iter().for_each(|remedy| self.log.notice(remedy.as_data()));
        Ok(())
    }

    fn obstacle(&self, sandbox_has_client: bool) -> Option<&'static str> {
        let settings = self.launcher.settings();
        let operator = Operator(&settings.host_env);
        if settings.seed_from_image || settings.shell_init.is_some() || settings.env.contains_key("PATH") {
            Some("nothing is installed over an environment that you prepared")
        } else if conda::is_offline(operator) {
            Some("conda is set to be offline")
        } else {
            (!sandbox_has_client && conda::single_file(operator).is_none()).then_some(NO_CLIENT)
        }
    }

    /// Asked again in the repository, where a version manager or Go itself may pick another.
    pub(super) async fn toolchain_versions(
        &self,
        sandbox: &mut Sandbox,
    ) -> Result<BTreeMap<String, String>, Failure> {
        let mut versions = BTreeMap::new();
        for Want { tool, .. } in &self.toolchains.wants {
            let version = look::version(sandbox, tool.version_command).await?;
            versions.extend(version.map(|version| (tool.name.to_owned(), version.to_string())));
        }
        Ok(versions)
    }

    /// For the record.
    pub(super) fn toolchains_used(&self, state: &SetupState) -> Vec<Toolchain> {
        let all = &self.toolchains;
        let why = all.obstacle.as_deref().unwrap_or("your conda channels have none that fits");
        let or_conda = if why == NO_CLIENT { ", or put micromamba on PATH" } else { "" };
        let is_native = self.launcher.backend() == Backend::Native;
        let tools = all.wants.iter().map(|want| {
            let name = want.tool.name;
            let seen = state.versions.get(name).and_then(|version| Version::find(version));
            let version = seen.or(all.version(name));
            let wanted = Some(want.wanted()).filter(|wanted| !wanted.is_empty());
            let remedy = (!want.is_met_by(version)).then(|| {
                let asked = match (&wanted, &want.source) {
                    (Some(wanted), Some(source)) => format!("{source} asks for {name} {wanted}"),
                    _ => format!("the project needs {name}"),
                };
                let here = version.map_or("none".to_owned(), |version| version.to_string());
                let cure = match is_native {
                    true => format!("Run `{}`", want.install_command(version)),
                    false => format!("Run again with `--image {}`", want.image().trim_end_matches("-slim")),
                };
                Untrusted::new(format!("{asked}, and the sandbox has {here}: {why}. {cure}{or_conda}"))
            });
            Toolchain {
                name: Untrusted::new(name),
                version: version.map(|version| version.to_string()),
                source: want.source.as_ref().map(Untrusted::new),
                installed: all.installed_version(name).is_some(),
                wanted,
                remedy,
            }
        });
        let lacking = all.packages.iter().filter(|package| all.installed_version(&package.name).is_none());
        let names = |packages: Vec<&Package>| {
            packages.iter().map(|one| one.name.as_str()).collect::<Vec<_>>().join(" ")
        };
        let (debian, others) = lacking.clone().partition::<Vec<_>, _>(|package| package.is_debian);
        let cures = [
            (!debian.is_empty()).then(|| format!("run `apt-get install {}`", names(debian))),
            (!others.is_empty()).then(|| format!("install {}", names(others))),
        ];
        let remedy = format!(
            "the checks need {}, which the sandbox lacks: {why}. {}, {}{or_conda}",
            names(lacking.collect()),
            if is_native { "On this machine" } else { "In the image" },
            cures.into_iter().flatten().collect::<Vec<_>>().join(" and "),
        );
        let packages = all.packages.iter().map(|package| {
            let version = all.installed_version(&package.name).cloned();
            Toolchain {
                name: Untrusted::new(&package.name),
                wanted: None,
                source: Some(Untrusted::new(&package.source)),
                installed: version.is_some(),
                remedy: version.is_none().then(|| Untrusted::new(&remedy)),
                version,
            }
        });
        tools.chain(packages).collect()
    }
}
