//! The run that gets broken. Its first patch fails an old test, so a gate that is skipped shows.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::{Arc, Mutex, MutexGuard};

use runner_fakes::github::FakeGitHub;
use runner_fakes::model::{FakeModel, Reply, Request, shell, submit_review, submit_triage};
use serde_json::Value;

use super::engine::Engine;
use super::machine::{self, Mount};
use super::within;
use crate::harness::{Ran, World};
use crate::sample;

/// What the command that edits prints at its end. The command's own text does not hold it.
pub const EDITED: &str = "edited-42";
/// The line that each edit of the broken run adds.
pub const FIRST_MARK: &str = "by the first run";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub docker: bool,
    pub publishes: bool,
    /// The model never mends the old test, so no run may pass.
    pub hopeless: bool,
}

#[derive(Default)]
pub struct ModelState {
    pub resumed: bool,
    pub replies_to_cut: u32,
    pub replies_cut: u32,
}

pub struct Scene {
    pub shape: Shape,
    pub github: FakeGitHub,
    model_state: Arc<Mutex<ModelState>>,
    _model: FakeModel,
    _disk: Mount,
    pub world: World,
}

impl Scene {
    pub fn new(shape: Shape, engine: Option<&Engine>) -> Self {
        let mut world = World::new();
        sample::plant(&world);
        world.configure("[provider]\nretries = 1\n[auto_fix]\ntest = 1");
        std::fs::create_dir(world.path("disk")).unwrap();
        let disk = Mount::small_disk(&world.path("disk"));
        for (variable, dir) in [("XDG_STATE_HOME", "state"), ("XDG_CACHE_HOME", "cache"), ("TMPDIR", "tmp")] {
            let dir = world.path("disk").join(dir);
            std::fs::create_dir(&dir).unwrap();
            world.set(variable, dir.display().to_string());
        }
        if let Some(engine) = engine {
            world.set("RUNNER_BACKEND", "docker");
            world.set("RUNNER_IMAGE", &engine.image);
            world.set("DOCKER_HOST", engine.host());
        }
        let github = FakeGitHub::start();
        if shape.publishes {
            github.add_repository("acme/calc", &world.path("repo"));
            github.add_issue("acme/calc", 7, sample::TITLE, sample::BODY);
        }
        world.env.extend(github.env());
        let model_state = Arc::<Mutex<ModelState>>::default();
        let state = model_state.clone();
        let model = world.model(move |request: &Request| reply(request, shape, &mut state.lock().unwrap()));
        Self { shape, github, model_state, _model: model, _disk: disk, world }
    }

    pub fn model(&self) -> MutexGuard<'_, ModelState> {
        self.model_state.lock().unwrap()
    }

    pub fn folder(&self, run: &str) -> PathBuf {
        self.world.path("disk").join(run)
    }

    pub fn file(&self, run: &str, name: &str) -> String {
        machine::read(self.folder(run).join(name))
    }

    /// The whole lines of a run's log.
    pub fn events(&self, run: &str) -> Vec<Value> {
        self.file(run, "events.jsonl").lines().map_while(|line| serde_json::from_str(line).ok()).collect()
    }

    /// In a process group of its own, as a shell would start it.
    pub fn start(&self, run: &str, resuming: Option<&Path>) -> Child {
        let mut command = self.world.command(&["fix", "--json", "--out"]);
        command.arg(self.folder(run));
        match resuming {
            Some(parent) => command.arg("--resume").arg(parent),
            None if self.shape.publishes => command.arg("acme/calc#7"),
            None => command.args(["report.md", "--repo", "repo"]),
        };
        if self.shape.publishes {
            command.args(["--publish", "--yes"]);
        }
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(self.world.path(name)).unwrap());
        command.stdout(stdout).stderr(stderr).process_group(0).spawn().unwrap()
    }

    pub fn finish(&self, mut child: Child) -> Ran {
        // A slow run goes on reporting progress, and a hung one does not.
        let mut said = None;
        let ended = loop {
            let ended = within(60, || child.try_wait().unwrap().is_some());
            let so_far = Some(self.world.read("stderr").len());
            if ended || std::mem::replace(&mut said, so_far) == so_far {
                break ended;
            }
        };
        let _ = child.kill();
        let code = child.wait().unwrap().code().unwrap_or(-1);
        let ran = Ran { code, stdout: self.world.read("stdout"), stderr: self.world.read("stderr") };
        assert!(ended, "the run hangs:\n{}", ran.stderr);
        assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
        ran
    }

    /// Judges a patch with git and bash alone.
    pub fn is_right(&self, run: &str) -> bool {
        let script = r#"git clone -q repo "judge-$1" && cd "judge-$1" && git apply "../disk/$1/fix.patch" &&
            bash tests/test_add.sh && bash run_tests.sh"#;
        self.world.program("bash").args(["-c", script, "-", run]).output().unwrap().status.success()
    }
}

/// It goes by the request and the sandbox's files alone, so it can go on from any point.
fn reply(request: &Request, shape: Shape, state: &mut ModelState) -> Reply {
    let mark = if state.resumed { "by the second run" } else { FIRST_MARK };
    let mend = if shape.hopeless { "true" } else { "sed -i 's/\\* 3/* 2/' calc.sh" };
    let reply = match (request.submit_tool(), request.step()) {
        ("submit_triage", _) => submit_triage("bug"),
        ("submit_review", _) => submit_review([]),
        (_, 0) => shell(&format!(
            "if [ -s tests/test_add.sh ]; then {mend}; else sed -i 's/1 - /1 + /; s/\\* 2/* 3/' calc.sh; \
             printf %s '{}' > tests/test_add.sh; fi; echo '{mark}' >> NOTES; echo edited-$((6 * 7))",
            sample::NEW_TEST
        )),
        (_, 1) => shell("sleep 600 >/dev/null 2>&1 & sleep 0.05"),
        _ => sample::hand_in(),
    };
    if state.replies_cut >= state.replies_to_cut {
        return reply;
    }
    state.replies_cut += 1;
    reply.broken()
}
