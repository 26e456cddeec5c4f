//! Choosing a backend, and starting sandboxes on it.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use runner_guest::protocol::{self, ArgumentTest, Boot, HOME, PROXY_PORT, RUN_DIR, Ready, Reply};
use runner_policy::syscalls::Conditional;
use runner_policy::{Policy, Syscalls};
use runner_record::event::{Event, Isolation};
use runner_record::log::Log;
use runner_record::{Failure, sha256};

use crate::backend::{Driver, Launched};
use crate::channel::{self, Channel};
use crate::egress::Egress;
use crate::sandbox::{Shell, Standing};
use crate::{Backend, DEFAULT_WORKDIR, Sandbox, Settings, Start, docker, native};

/// Shared by every launcher, since one run may have several and one log.
static NEXT_ID: AtomicU32 = AtomicU32::new(1);

/// The work folder can be neither inside these nor above them.
const TAKEN: [&str; 8] = [HOME, RUN_DIR, "/dev", "/etc", "/proc", "/sys", "/tmp", "/var/tmp"];

pub(crate) const EXPOSED_GUEST: &str =
    "this runtime lets commands open the guest's channel, and forge its replies";

type Env = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Launcher(Arc<Shared>);

struct Shared {
    settings: Settings,
    log: Log,
    backend: Backend,
    driver: Box<dyn Driver>,
    egress: Egress,
    workdir: String,
    base_env: Env,
    fingerprint: String,
    policy_digest: String,
}

impl Launcher {
    /// Also sweeps away what killed runs have left.
    pub async fn new(settings: Settings, log: Log) -> Result<Self, Failure> {
        let workdir = checked_workdir(settings.workdir.as_deref().unwrap_or(DEFAULT_WORKDIR))?;
        let backend = match (settings.backend, &settings.image) {
            (Backend::Auto, Some(_)) => Backend::Docker,
            (Backend::Auto, None) => Backend::Native,
            (chosen, _) => chosen,
        };
        native::sweep(&settings.scratch_root);
        let driver = match backend {
            Backend::Docker => docker::driver(&settings, &workdir, &log).await?,
            _ => native::driver(&settings, &workdir)?,
        };
        let defaults = [("USER", "runner"), ("LOGNAME", "runner"), ("LANG", "C.UTF-8")];
        let mut base_env: Env = defaults.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        base_env.extend(driver.env().into_iter().chain([("HOME".to_owned(), HOME.to_owned())]));
        let Settings { seed_from_image, shell_init, env, .. } = &settings;
        let traits =
            (backend.name(), driver.identity(), &workdir, seed_from_image, shell_init, env, &base_env);
        Ok(Self(Arc::new(Shared {
            fingerprint: sha256(serde_json::json!(traits).to_string().as_bytes()),
            policy_digest: settings.policy.digest(),
            egress: Egress::new(settings.policy.clone(), &settings.host_env, log.clone()),
            settings,
            log,
            backend,
            driver,
            workdir,
            base_env,
        })))
    }

    /// Never `Auto`.
    pub fn backend(&self) -> Backend {
        self.0.backend
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub fn egress(&self) -> &Egress {
        &self.0.egress
    }

    /// A snapshot is good for any launcher with the same fingerprint.
    pub fn fingerprint(&self) -> &str {
        &self.0.fingerprint
    }

    pub fn workdir(&self) -> &str {
        &self.0.workdir
    }

    pub(crate) fn log(&self) -> &Log {
        &self.0.log
    }

    pub async fn start(&self, start: Start) -> Result<Sandbox, Failure> {
        let sandbox = self.start_unlogged(&start).await?;
        self.0.log.append(Event::SandboxStarted {
            sandbox: sandbox.id(),
            stage: start.stage,
            purpose: start.purpose,
            tree: start.tree,
            policy: self.0.policy_digest.clone(),
            isolation: sandbox.isolation(),
        });
        Ok(sandbox)
    }

    pub(crate) async fn start_unlogged(&self, start: &Start) -> Result<Sandbox, Failure> {
        let Shared { settings, driver, backend, base_env, .. } = &*self.0;
        if start.from.as_ref().is_some_and(|snapshot| !snapshot.is_for(*backend)) {
            return Err(Failure::input("snapshot_mismatch", "the snapshot was made on the other backend"));
        }
        let gateway = self.0.egress.gateway(start.stage, start.learn);
        let proxy = gateway.guest_setup(PROXY_PORT, RUN_DIR)?;
        let search_path = base_env.get("PATH").cloned().unwrap_or_default();
        let mut env = base_env.clone();
        env.extend(proxy.env);
        env.extend(
            start.env.iter().map(|(name, value)| (name.clone(), value.replace("$PATH", &search_path))),
        );
        env.extend(settings.env.clone());
        let mut boot = Boot {
            native: None,
            workdir: self.workdir().into(),
            search_path,
            files: proxy.files.into_iter().map(|(path, bytes)| (path.into(), bytes.into())).collect(),
            limits: limits(&settings.policy),
            cgroups: Vec::new(),
            syscalls: syscalls(&settings.policy.syscalls),
            not_before: start.from.as_ref().map_or(0, |snapshot| snapshot.second_after()),
        };

        let Launched { reader, writer, last_words, enclosure } =
            driver.launch(&mut boot, start.from.as_ref()).await?;
        let mut channel = Channel::open(reader, writer, last_words, gateway.clone(), &boot);
        let (bash, isolation) =
            match channel.reply().await.map_err(native::explain).and_then(|reply| self.admit(reply, start)) {
                Ok(admitted) => admitted,
                Err(failure) => {
                    drop(channel);
                    enclosure.end().await;
                    return Err(failure);
                }
            };
        let standing = Standing {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            launcher: self.clone(),
            isolation,
            gateway,
            shell: Shell { bash, init: settings.shell_init.clone(), env },
            from: start.from.clone(),
        };
        let mut sandbox = Sandbox::new(channel, enclosure, standing);
        sandbox.furnish().await?;
        Ok(sandbox)
    }

    /// Refuses a guest that has less than the policy asks for.
    fn admit(&self, reply: Reply, start: &Start) -> Result<(String, Isolation), Failure> {
        let Reply::Ready(ready) = reply else { return Err(channel::out_of_turn()) };
        let mut isolation = self.0.driver.isolation();
        describe(&ready, &mut isolation);
        if self.0.backend == Backend::Native && start.from.is_some() && !ready.overlay {
            isolation.notes.push("the snapshot was copied, without overlayfs".to_owned());
        }
        check_minimum(&self.0.settings.policy, &isolation)?;
        let bash = ready.bash.ok_or_else(|| {
            Failure::input("no_bash", "the sandbox has no bash on its PATH")
                .hint("use an image that has bash, or install it")
        })?;
        Ok((bash, isolation))
    }
}

fn checked_workdir(workdir: &str) -> Result<String, Failure> {
    let path = Path::new(workdir);
    let is_plain = path.is_absolute() && path.components().all(|part| part != Component::ParentDir);
    if !is_plain || TAKEN.iter().any(|taken| path.starts_with(taken) || Path::new(taken).starts_with(path)) {
        return Err(Failure::input("bad_workdir", format!("{workdir:?} cannot be the sandbox's workdir"))
            .hint(format!("give an absolute path such as /testbed, apart from {}", TAKEN.join(", "))));
    }
    Ok(path.components().collect::<std::path::PathBuf>().display().to_string())
}

fn limits(policy: &Policy) -> protocol::Limits {
    let limits = policy.limits;
    let processes = (u64::from(limits.processes) + 1).min(protocol::MAX_PROCESSES);
    protocol::Limits {
        memory: limits.memory.bytes(),
        processes,
        disk: limits.disk.bytes(),
        cpus: limits.cpus,
    }
}

fn syscalls(table: &Syscalls) -> protocol::Syscalls {
    let mut only = Vec::new();
    for rule in &table.only {
        for tests in alternatives(rule) {
            only.extend(rule.names.iter().map(|name| (name.clone(), tests.clone())));
        }
    }
    let allow = table.allowed().into_iter().map(str::to_owned).collect();
    protocol::Syscalls { allow, only, deny: table.denied().into_iter().map(str::to_owned).collect() }
}

/// One list of tests for each combination of allowed values.
fn alternatives(rule: &Conditional) -> Vec<Vec<ArgumentTest>> {
    let mut lists = vec![Vec::new()];
    for condition in &rule.when {
        let (argument, mask) = (condition.argument, condition.mask.unwrap_or(u32::MAX));
        for list in &mut lists {
            list.extend(condition.is_not.iter().map(|&value| ArgumentTest::IsNot { argument, value }));
        }
        if !condition.is.is_empty() {
            let with =
                |list: &[ArgumentTest], value| [list, &[ArgumentTest::Is { argument, mask, value }]].concat();
            lists =
                lists.iter().flat_map(|list| condition.is.iter().map(|&value| with(list, value))).collect();
        }
    }
    lists
}

fn describe(ready: &Ready, isolation: &mut Isolation) {
    let layers = [
        ("namespaces", true),
        ("seccomp", true),
        ("landlock", ready.landlock),
        ("cgroups", ready.memory_cgroup && ready.pids_cgroup),
    ];
    isolation.layers =
        layers.into_iter().filter(|(_, has)| *has).map(|(layer, _)| layer.to_owned()).collect();
    let notes = [
        (ready.landlock, "the kernel offers no Landlock"),
        (ready.memory_cgroup, "no cgroup holds the memory limit, so the guest polls for it"),
        (ready.pids_cgroup, "no cgroup holds the process limit, so an rlimit does"),
        (ready.reports_calls, "there is no seccomp listener, so refused system calls go unseen"),
        (!ready.exposed, EXPOSED_GUEST),
    ];
    isolation.notes.extend(notes.into_iter().filter(|(has, _)| !has).map(|(_, note)| note.to_owned()));
}

pub(crate) const LANDLOCK_REMEDY: &str =
    "use Linux 5.19 or later, with `landlock` in the kernel's `lsm=` list; gVisor has none";

pub(crate) fn cgroup_remedy(isolation: &Isolation) -> &'static str {
    if isolation.backend == Backend::Native.name() {
        "run inside a delegated cgroup, as in `systemd-run --user --scope runner …`, or use `--backend docker`"
    } else {
        "a rootless engine needs cgroup v2 and a systemd user session; under gVisor the guest always polls"
    }
}

fn check_minimum(policy: &Policy, isolation: &Isolation) -> Result<(), Failure> {
    let Some(layer) = policy.isolation.minimum.iter().find(|layer| !isolation.layers.contains(layer)) else {
        return Ok(());
    };
    let how = match layer.as_str() {
        "landlock" => LANDLOCK_REMEDY,
        _ => cgroup_remedy(isolation),
    };
    let message =
        format!("the policy requires {layer}, which the {} backend did not get here", isolation.backend);
    Err(Failure::service("isolation_too_weak", message)
        .hint(format!("{how}; or take it out of isolation.minimum")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_layer_that_the_policy_requires_refuses_the_run() {
        let mut isolation = Isolation::default();
        describe(&Ready { memory_cgroup: true, pids_cgroup: true, ..Ready::default() }, &mut isolation);
        let verdict = |layer| {
            let policy =
                Policy::overlaid(&format!("isolation.minimum = ['{layer}']"), "policy.toml").unwrap();
            check_minimum(&policy, &isolation)
        };
        assert_eq!(verdict("cgroups"), Ok(()));
        let failure = verdict("landlock").unwrap_err();
        assert!(
            failure.message.as_data().contains("landlock")
                && failure.hint.unwrap().as_data().contains("lsm=")
        );
    }

    #[test]
    fn the_workdir_is_a_plain_folder_of_its_own() {
        assert_eq!(checked_workdir("/srv//app/").unwrap(), "/srv/app");
        for workdir in ["", "work", "/", "/home", "/tmp/x", "/proc", "/a/../etc"] {
            assert_eq!(checked_workdir(workdir).unwrap_err().code, "bad_workdir", "{workdir}");
        }
    }
}
