//! A Docker engine that nobody else uses, so that it can be restarted and all that is in it counted.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::machine::{self, Mount};
use super::within;

pub struct Engine {
    daemon: Child,
    pub image: String,
    _mount: Mount,
    dir: TempDir,
}

impl Engine {
    /// With a copy of the test image from the usual engine.
    pub fn start() -> Self {
        let image = std::env::var("RUNNER_TEST_IMAGE").expect("RUNNER_TEST_IMAGE names an image");
        let dir = tempfile::Builder::new().prefix("runner-faults-").tempdir().unwrap();
        let engine = Self { _mount: Mount::onto_itself(dir.path()), daemon: daemon(dir.path()), image, dir };
        engine.await_ready();
        let mut save =
            Command::new("docker").args(["save", &engine.image]).stdout(Stdio::piped()).spawn().unwrap();
        let loaded = engine.docker(&["load"]).stdin(save.stdout.take().unwrap()).output().unwrap();
        assert!(save.wait().unwrap().success() && loaded.status.success(), "{loaded:?}");
        engine
    }

    pub fn host(&self) -> String {
        host(self.dir.path())
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.daemon.id() as i32)
    }

    pub fn restart(&mut self, signal: Signal) {
        let helpers = machine::descendants(self.pid(), None);
        let containerd = helpers.iter().find(|helper| helper.command.starts_with("containerd "));
        self.stop(signal);
        within(10, || {
            machine::reap("containerd");
            containerd.is_none_or(|containerd| kill(containerd.pid, None).is_err())
        });
        let _ = std::fs::remove_file(self.dir.path().join("pid"));
        self.daemon = daemon(self.dir.path());
        self.await_ready();
    }

    /// False if none is running.
    pub fn kill_a_container(&self) -> bool {
        let killed = |id: &String| self.docker(&["kill", id]).output().unwrap().status.success();
        self.list(&["ps", "--quiet"]).iter().any(killed)
    }

    pub fn containers_and_volumes(&self) -> Vec<String> {
        let containers = self.list(&["ps", "--all", "--format", "{{.ID}}:{{.State}}"]);
        [containers, self.list(&["volume", "ls", "--quiet"])].concat()
    }

    /// So that what one run left is not held against the next.
    pub fn clear(&self) {
        for id in self.list(&["ps", "--all", "--quiet"]) {
            self.list(&["rm", "--force", "--volumes", &id]);
        }
        self.list(&["volume", "prune", "--force"]);
    }

    pub fn container_mounts(&self) -> Vec<PathBuf> {
        machine::mounts_below(&self.dir.path().join("data"))
    }

    fn list(&self, args: &[&str]) -> Vec<String> {
        let output = self.docker(args).output().unwrap();
        assert!(output.status.success(), "docker {args:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).lines().map(Into::into).collect()
    }

    fn docker(&self, args: &[&str]) -> Command {
        let mut command = Command::new("docker");
        command.args(["--host", &self.host()]).args(args);
        command
    }

    fn await_ready(&self) {
        let ready = within(90, || {
            std::thread::sleep(std::time::Duration::from_millis(250));
            machine::reap("containerd");
            self.docker(&["version"]).output().unwrap().status.success()
        });
        assert!(ready, "{}", machine::read(self.dir.path().join("log")));
    }

    fn stop(&mut self, signal: Signal) {
        if self.daemon.try_wait().unwrap().is_none() {
            kill(self.pid(), signal).unwrap();
            self.daemon.wait().unwrap();
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.stop(Signal::SIGTERM);
    }
}

fn host(dir: &Path) -> String {
    format!("unix://{}/docker.sock", dir.display())
}

fn daemon(dir: &Path) -> Child {
    let log = File::create(dir.join("log")).unwrap();
    let mut command = Command::new("dockerd");
    for (flag, name) in [("--data-root", "data"), ("--exec-root", "exec"), ("--pidfile", "pid")] {
        command.arg(flag).arg(dir.join(name));
    }
    command.args(["--host", &host(dir), "--bridge=none"]);
    command.args(["--iptables=false", "--ip-forward=false", "--ip-masq=false"]);
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
}
