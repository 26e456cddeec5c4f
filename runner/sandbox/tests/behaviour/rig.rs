//! A backend to test on, with folders of its own.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use runner_fakes::skip;
use runner_policy::{Policy, Stage};
use runner_record::event::{Event, Refusal};
use runner_record::log::Log;
use runner_sandbox::{
    Backend, Command, Finished, Launcher, Sandbox, SandboxSettings, SandboxSpec, Snapshot, remove_tree,
};

pub struct Rig {
    pub settings: SandboxSettings,
    dir: PathBuf,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Rig {
    pub fn native() -> Self {
        let dir = tempfile::Builder::new().prefix("runner-test-").tempdir().unwrap().keep();
        let settings = SandboxSettings::new(Arc::default(), dir.join("scratch"), std::env::vars().collect());
        let settings =
            SandboxSettings { backend: Backend::Native, cache_dir: Some(dir.join("kept")), ..settings };
        Self { settings, dir, events: Arc::default() }
    }

    pub fn docker() -> Option<Self> {
        let Ok(image) = std::env::var("RUNNER_TEST_IMAGE") else {
            skip("on Docker, since RUNNER_TEST_IMAGE is not set");
            return None;
        };
        let mut rig = Self::native();
        (rig.settings.backend, rig.settings.image) = (Backend::Docker, Some(image));
        rig.settings.runtime = std::env::var("RUNNER_TEST_RUNTIME").ok();
        Some(rig)
    }

    pub fn each() -> impl Iterator<Item = Self> {
        let rigs = [Self::native()].into_iter().chain(Self::docker());
        rigs.inspect(|rig| eprintln!("on {}", rig.settings.backend.name()))
    }

    pub fn each_with(policy: &str) -> impl Iterator<Item = Self> {
        Self::each().map(|mut rig| {
            rig.settings.policy = Arc::new(Policy::overlaid(policy, "policy.toml").unwrap());
            rig
        })
    }

    pub fn is_native(&self) -> bool {
        self.settings.backend == Backend::Native
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.dir.join(relative)
    }

    /// Text that starts with `#!` makes a program.
    pub fn write(&self, relative: impl AsRef<Path>, text: &str) -> PathBuf {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(mode)).unwrap();
        path
    }

    pub fn events(&self) -> Vec<Event> {
        self.events.lock().unwrap().clone()
    }

    pub async fn launcher(&self) -> Launcher {
        let (log, events) = (Log::unsaved(), self.events.clone());
        log.watch(move |entry| events.lock().unwrap().push(entry.event.clone()));
        Launcher::new(self.settings.clone(), log).await.unwrap()
    }

    pub async fn start(&self) -> Sandbox {
        self.launcher().await.start(SandboxSpec::new(Stage::Agent, "test")).await.unwrap()
    }

    pub async fn start_from(&self, snapshot: &Snapshot) -> Sandbox {
        let start = SandboxSpec { from: Some(snapshot.clone()), ..SandboxSpec::new(Stage::Agent, "test") };
        self.launcher().await.start(start).await.unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = remove_tree(&self.dir);
    }
}

pub trait Shorthand {
    async fn sh(&mut self, script: &str) -> Finished;

    /// The output of a script in which every command must succeed.
    async fn ok(&mut self, script: &str) -> String {
        let finished = self.sh(&format!("set -eo pipefail\n{script}")).await;
        assert_eq!(finished.exit_code, 0, "{script}\n{finished:#?}");
        finished.output.as_data().trim_end().to_owned()
    }

    async fn has(&mut self, program: &str) -> bool {
        self.sh(&format!("command -v {program}")).await.exit_code == 0
    }
}

impl Shorthand for Sandbox {
    async fn sh(&mut self, script: &str) -> Finished {
        self.run(Command::shell(script)).await.unwrap()
    }
}

pub fn python(program: &str) -> String {
    format!("cat >/tmp/program.py <<'PYTHON'\n{program}\nPYTHON\npython3 /tmp/program.py")
}

/// Prints the name of every process but the guest and the shell itself.
pub const OTHER_PROCESSES: &str =
    r#"for p in /proc/[0-9]*; do case ${p#/proc/} in 1 | $$) ;; *) echo "$(<$p/comm)" ;; esac; done"#;

pub fn limits_named(finished: &Finished) -> Vec<&str> {
    let keys = finished.refusals.iter().filter_map(|refusal| match refusal {
        Refusal::Limit { key, .. } => Some(key.as_str()),
        _ => None,
    });
    keys.collect()
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..1200 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("it never came true that {what}");
}
