//! Choosing a backend, and starting sandboxes on it.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use runner_guest::protocol::{Boot, HOME, PROXY_PORT, RUN_DIR, Reply};
use runner_policy::Stage;
use runner_record::event::{Event, Isolation};
use runner_record::log::Log;
use runner_record::{Failure, ReasonCode, sha256};

use crate::backend::{Driver, Launched};
use crate::channel::{self, Channel};
use crate::egress::Egress;
use crate::isolation::{check_minimum, describe};
use crate::sandbox::{Shell, Standing};
use crate::{Backend, DEFAULT_WORKDIR, Sandbox, Settings, Start, boot, docker, native};

/// Shared by every launcher, since one run may have several and one log.
static NEXT_ID: AtomicU32 = AtomicU32::new(1);

/// The work folder can be neither inside these nor above them.
const TAKEN: [&str; 8] = [HOME, RUN_DIR, "/dev", "/etc", "/proc", "/sys", "/tmp", "/var/tmp"];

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
        // Under a real `TERM`, git would start an editor that waits for ever.
        let defaults = [
            ("USER", "runner"),
            ("LOGNAME", "runner"),
            ("LANG", "C.UTF-8"),
            ("TERM", "xterm"),
            ("EDITOR", "false"),
        ];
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
            return Err(Failure::input(
                ReasonCode::SnapshotMismatch,
                "the snapshot was made on the other backend",
            ));
        }
        let gateway = self.0.egress.gateway(start.stage, start.learn);
        let proxy = gateway.guest_setup(PROXY_PORT, RUN_DIR)?;
        let search_path = base_env.get("PATH").cloned().unwrap_or_default();
        let mut env = base_env.clone();
        // Libraries that mock HTTP trip over these, and a check with no network has no use for them.
        let is_hidden = start.stage == Stage::Check && !gateway.leads_anywhere() && !settings.audit;
        let (shown, withheld) = if is_hidden { (Env::new(), proxy.env) } else { (proxy.env, Env::new()) };
        env.extend(shown);
        env.extend(
            start.env.iter().map(|(name, value)| (name.clone(), value.replace("$PATH", &search_path))),
        );
        env.extend(settings.env.clone());
        let mut boot = Boot {
            native: None,
            workdir: self.workdir().into(),
            search_path,
            files: proxy.files.into_iter().map(|(path, bytes)| (path.into(), bytes.into())).collect(),
            limits: boot::limits(&settings.policy),
            cgroups: Vec::new(),
            syscalls: boot::syscalls(&settings.policy.syscalls),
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
            shell: Shell { bash, init: settings.shell_init.clone(), env, withheld },
            from: start.from.clone(),
        };
        let mut sandbox = Sandbox::new(channel, enclosure, standing);
        sandbox.furnish().await?;
        if start.from.is_none() {
            sandbox.give_git_an_identity().await?;
        }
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
            Failure::input(ReasonCode::NoBash, "the sandbox has no bash on its PATH")
                .hint("use an image that has bash, or install it")
        })?;
        Ok((bash, isolation))
    }
}

fn checked_workdir(workdir: &str) -> Result<String, Failure> {
    let path = Path::new(workdir);
    let is_plain = path.is_absolute() && path.components().all(|part| part != Component::ParentDir);
    if !is_plain || TAKEN.iter().any(|taken| path.starts_with(taken) || Path::new(taken).starts_with(path)) {
        return Err(Failure::input(
            ReasonCode::BadWorkdir,
            format!("{workdir:?} cannot be the sandbox's workdir"),
        )
        .hint(format!("give an absolute path such as /testbed, apart from {}", TAKEN.join(", "))));
    }
    Ok(path.components().collect::<std::path::PathBuf>().display().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workdir_is_a_plain_folder_of_its_own() {
        assert_eq!(checked_workdir("/srv//app/").unwrap(), "/srv/app");
        for workdir in ["", "work", "/", "/home", "/tmp/x", "/proc", "/a/../etc"] {
            assert_eq!(checked_workdir(workdir).unwrap_err().code, ReasonCode::BadWorkdir, "{workdir}");
        }
    }
}
