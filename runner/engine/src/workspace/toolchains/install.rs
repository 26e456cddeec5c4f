//! Installing toolchains with conda, in a sandbox that no repository enters.
//!
//! Its snapshot is what set-up starts from. Sandboxes never write to a snapshot, so all projects that ask for the
//! same can share one, and a set-up that is repeated downloads none of it again.

use std::collections::BTreeMap;

use runner_analysis::project::{Quirks, Tool};
use runner_analysis::results::cause;
use runner_policy::Stage;
use runner_record::{CommitId, Failure, TreeId, sha256};
use runner_sandbox::{Backend, Command, HOME, Sandbox, Scratch, Snapshot, Start};
use serde::Serialize;

use super::look;
use crate::mirrors::{Mirrors, Operator, conda};
use crate::workspace::cache::{CachedSetup, KEY_CHARS};
use crate::workspace::registries::furnish;
use crate::workspace::residue::Residue;
use crate::workspace::setup::Prepared;
use crate::workspace::{SetupState, Workspace};

/// Under the home. Its programs come before the sandbox's own.
const TOOLCHAINS: &str = ".toolchains";
/// Its programs come last, since a package may bring a Python or the like that nobody asked for.
const PACKAGES: &str = ".packages";

/// Links what the system lacks of the packages' headers and libraries into one folder. The rest would replace
/// the system's for every program.
const LINK_LIBRARIES: &str = r#"
cd ~/.packages && mkdir -p added/{include,lib/pkgconfig} && shopt -s nullglob || exit
for file in include/* lib/*.so* lib/*.a lib/pkgconfig/*; do
  for own in {,/usr,/usr/local}/${file%%/*}{,64,/*-linux-gnu}/"${file#*/}"; do [ -e "$own" ] && continue 2; done
  ln -s "$PWD/$file" "added/$file"
done"#;

const DRY_RUN: &str = "--dry-run ";

/// What a channel lacks is asked for again after this long.
const RETRY_SECONDS: i64 = 7 * 24 * 3600;

/// A toolchain or a package to install.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(super) struct Order {
    pub name: String,
    /// The first that can be had is taken.
    pub specs: Vec<String>,
}

pub(super) struct Installed {
    pub snapshot: Snapshot,
    /// By the name of each order that was met.
    pub versions: BTreeMap<String, String>,
    /// Holds the snapshot where there is no cache.
    _scratch: Option<Scratch>,
}

impl Installed {
    /// `None` if nothing was.
    fn of(Prepared { snapshot, scratch, state, .. }: Prepared) -> Option<Self> {
        let snapshot = snapshot.filter(|_| !state.versions.is_empty())?;
        Some(Self { snapshot, versions: state.versions, _scratch: scratch })
    }

    pub fn env(&self) -> BTreeMap<String, String> {
        let mut env = BTreeMap::new();
        let mut set = |name: &str, value: String| env.insert(name.to_owned(), value);
        set("PATH", format!("{HOME}/{TOOLCHAINS}/bin:$PATH:{HOME}/{PACKAGES}/bin"));
        for (variable, folder) in self.versions.keys().filter_map(|name| Tool::named(name)?.quirks.home) {
            set(variable, format!("{HOME}/{TOOLCHAINS}/{folder}"));
        }
        if self.versions.keys().any(|name| Tool::named(name).is_none()) {
            for (variable, folder) in [
                ("CPATH", "include"),
                ("LIBRARY_PATH", "lib"),
                ("LD_LIBRARY_PATH", "lib"),
                ("PKG_CONFIG_PATH", "lib/pkgconfig"),
                ("CMAKE_PREFIX_PATH", ""),
            ] {
                set(variable, format!("{HOME}/{PACKAGES}/added/{folder}"));
            }
        }
        env
    }
}

impl Order {
    fn prefix(&self) -> &'static str {
        if Tool::named(&self.name).is_some() { TOOLCHAINS } else { PACKAGES }
    }

    fn with_only(&self, spec: &str) -> Self {
        Self { name: self.name.clone(), specs: vec![spec.to_owned()] }
    }
}

impl Workspace {
    /// The inner error says why nothing could be installed.
    pub(super) async fn install_toolchains(
        &self,
        orders: &[Order],
    ) -> Result<Result<Option<Installed>, String>, Failure> {
        let mirrors = conda::mirrors(Operator(&self.launcher.settings().host_env));
        let best: Vec<_> = orders.iter().map(|order| order.with_only(&order.specs[0])).collect();
        // What was made do with suits only a project that would make do with the same.
        let period = jiff::Timestamp::now().as_second() / RETRY_SECONDS;
        let (as_asked, otherwise) = (self.key(&mirrors, &best), self.key(&mirrors, &(orders, period)));
        let turn = match &self.cache {
            Some(cache) => cache.take_turn(&as_asked, &self.log).await.ok().map(|turn| (cache, turn)),
            None => None,
        };
        if let Some((cache, _)) = &turn {
            let mut entries = [&as_asked, &otherwise].into_iter().flat_map(|key| cache.setups_for(key));
            if let Some(kept) = entries.find_map(|entry| cache.open(&entry)) {
                return Ok(Ok(Installed::of(kept)));
            }
        }

        let specs =
            |orders: &[Order]| orders.iter().map(|order| &*order.specs[0]).collect::<Vec<_>>().join(" ");
        self.log.notice(format!("installing {} with conda, once for all projects", specs(&best)));
        self.registries.learn_one("conda", conda::REGISTRY).await?;
        let start = Start { env: mirrors.env.clone(), ..Start::new(Stage::Setup, "installing toolchains") };
        let mut sandbox = self.launcher.start(start).await?;
        furnish(&mut sandbox, &mirrors).await?;
        let (met, versions) = match fulfil(&mut sandbox, orders).await? {
            Ok(done) => done,
            Err(why) => {
                sandbox.close().await;
                return Ok(Err(format!("conda failed ({why})")));
            }
        };

        let state = SetupState { versions, ..SetupState::nothing_to_do() };
        if let Some((cache, _)) = &turn {
            let key = if met == best { &as_asked } else { &otherwise };
            let _turn = if met == best { None } else { cache.take_turn(key, &self.log).await.ok() };
            let name = format!("conda: {}", specs(&best));
            let entry = CachedSetup::new(
                key,
                name,
                &CommitId::default(),
                &TreeId::default(),
                false,
                Residue::default(),
                state,
            );
            return Ok(Ok(Installed::of(cache.keep(entry, sandbox).await?)));
        }
        let scratch = self.repo.scratch()?;
        let snapshot = Some(sandbox.snapshot(&scratch.path().join("snapshot")).await?);
        let (tree, residue) = Default::default();
        Ok(Ok(Installed::of(Prepared { snapshot, scratch: Some(scratch), tree, residue, state })))
    }

    /// A native launcher's fingerprint changes with the operator's `PATH`, on which conda's packages do not depend.
    fn key(&self, mirrors: &Mirrors, asked: &impl Serialize) -> String {
        let system =
            if self.launcher.backend() == Backend::Native { "" } else { self.launcher.fingerprint() };
        let settings = self.launcher.settings();
        let inputs = serde_json::json!([
            env!("CARGO_PKG_VERSION"),
            system,
            settings.policy.digest(),
            mirrors.env,
            asked
        ]);
        sha256(inputs.to_string().as_bytes())[..KEY_CHARS].to_owned()
    }
}

/// The orders that were met, each with the spec that met it, and their versions.
async fn fulfil(
    sandbox: &mut Sandbox,
    orders: &[Order],
) -> Result<Result<(Vec<Order>, BTreeMap<String, String>), String>, Failure> {
    let mut met = Vec::new();
    for prefix in [TOOLCHAINS, PACKAGES] {
        let orders: Vec<_> = orders.iter().filter(|order| order.prefix() == prefix).collect();
        match fill(sandbox, prefix, &orders).await? {
            Ok(chosen) => met.extend(chosen),
            // A package that fails must not cost the project its toolchain.
            Err(_) if !met.is_empty() => _ = look::answer(sandbox, &format!("rm -rf ~/{prefix}")).await?,
            Err(why) => return Ok(Err(why)),
        }
    }
    let mut versions = BTreeMap::new();
    for order in &met {
        let query = match Tool::named(&order.name) {
            Some(Tool { quirks: Quirks { after_install, .. }, version_command, .. }) => format!(
                "unset JAVA_HOME GOROOT; PATH=~/{TOOLCHAINS}/bin:$PATH
                 (cd ~/{TOOLCHAINS} && {after_install}) >/dev/null; {version_command}"
            ),
            None => {
                format!("ls ~/{PACKAGES}/conda-meta | sed -nE 's/^{}-([^-]+)-[^-]+$/\\1/p'", order.specs[0])
            }
        };
        match look::version(sandbox, &query).await? {
            Some(version) => _ = versions.insert(order.name.clone(), version.to_string()),
            // It would hide the sandbox's own.
            None if order.prefix() == TOOLCHAINS => {
                return Ok(Err(format!("its {} does not run here", order.name)));
            }
            None => {}
        }
    }
    let tidy = format!(
        "rm -rf {} ~/.cache ~/{{{TOOLCHAINS},{PACKAGES}}}/share/{{doc,info,man}}; {LINK_LIBRARIES}",
        conda::FOLDER
    );
    look::answer(sandbox, &tidy).await?;
    Ok(Ok((met, versions)))
}

/// Installs as many of `orders` as can be had, and gives those.
async fn fill(
    sandbox: &mut Sandbox,
    prefix: &str,
    orders: &[&Order],
) -> Result<Result<Vec<Order>, String>, Failure> {
    let best: Vec<_> = orders.iter().map(|order| order.with_only(&order.specs[0])).collect();
    if create(sandbox, prefix, &best, "").await?.is_ok() {
        return Ok(Ok(best));
    }
    // A channel that cannot be reached must not pass for one that lacks the packages.
    if let Err(why) = create(sandbox, prefix, &[orders[0].with_only(conda::WELL_KNOWN)], DRY_RUN).await? {
        return Ok(Err(why));
    }
    let chosen = solvable(sandbox, prefix, orders).await?;
    Ok(create(sandbox, prefix, &chosen, "").await?.map(|()| chosen))
}

/// As many of `orders` as can be had together, the earlier ones first.
async fn solvable(sandbox: &mut Sandbox, prefix: &str, orders: &[&Order]) -> Result<Vec<Order>, Failure> {
    let mut chosen = Vec::new();
    for order in orders {
        for spec in &order.specs {
            chosen.push(order.with_only(spec));
            if create(sandbox, prefix, &chosen, DRY_RUN).await?.is_ok() {
                break;
            }
            chosen.pop();
        }
    }
    Ok(chosen)
}

/// At the path where it will be used, since its files hold that path.
async fn create(
    sandbox: &mut Sandbox,
    prefix: &str,
    orders: &[Order],
    flags: &str,
) -> Result<Result<(), String>, Failure> {
    if orders.is_empty() {
        return Ok(Ok(()));
    }
    let specs = shlex::try_join(orders.iter().map(|order| order.specs[0].as_str())).unwrap_or_default();
    look::answer(sandbox, &format!("rm -rf ~/{prefix}")).await?;
    let command = Command::shell(format!("{} create {flags}--prefix ~/{prefix} {specs}", conda::COMMAND));
    let finished = sandbox.run(command.keep_output(16 << 10).output_logged_if_it_fails()).await?;
    Ok(match (finished.exit_code, finished.refusals.first()) {
        (0, _) => Ok(()),
        (_, Some(refusal)) => Err(refusal.explain().as_data().to_owned()),
        (_, None) => Err(cause(&finished.output)),
    })
}
