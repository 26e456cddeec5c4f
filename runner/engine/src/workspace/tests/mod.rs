//! Real repositories in real sandboxes: native ones, and Docker's too where `RUNNER_TEST_IMAGE` names an image.

mod caching;
mod collecting;
mod freshness;

use runner_analysis::project::CommandOverrides;
use runner_policy::{Policy, Size, Stage};
use runner_record::TreeId;
use runner_record::event::Event;
use runner_sandbox::{Backend, Command, Sandbox, SandboxSettings};

use super::*;
use crate::git::testing::{Fixture, write};
use runner_fakes::skip;

struct Rig {
    fixture: Fixture,
    backend: Backend,
    policy: Policy,
    settings: WorkspaceSettings,
    events: Arc<std::sync::Mutex<Vec<Event>>>,
}

impl Rig {
    fn new(backend: Backend, files: &[(&str, &str)], setup: Option<&str>) -> Self {
        let fixture = Fixture::new(files);
        let commands = CommandOverrides { setup: setup.map(str::to_owned), ..Default::default() };
        let settings =
            WorkspaceSettings { commands, cache_dir: Some(fixture.beside("cache")), ..Default::default() };
        Self { fixture, backend, policy: Policy::default(), settings, events: Arc::default() }
    }

    /// A new run on the repository's head, and how far its set-up got.
    async fn run(&self) -> (Workspace, SetupState) {
        let (log, events) = (Log::unsaved(), Arc::clone(&self.events));
        log.watch(move |entry| events.lock().unwrap().push(entry.event.clone()));
        let image = std::env::var("RUNNER_TEST_IMAGE").ok().filter(|_| self.backend == Backend::Docker);
        let sandbox = SandboxSettings::new(
            Arc::new(self.policy.clone()),
            self.fixture.beside("scratch"),
            std::env::vars().collect(),
        );
        let launcher =
            Launcher::new(SandboxSettings { backend: self.backend, image, ..sandbox }, log.clone())
                .await
                .unwrap();
        let repo = self.fixture.repo().await;
        let start = repo.with_uncommitted().await.unwrap();
        let plan = plan(&repo, &start.tree, &self.settings, launcher.settings()).await.unwrap();
        let planned =
            PlannedWorkspace::new(repo, launcher, start, plan, self.settings.clone(), log).await.unwrap();
        let workspace = planned.set_up().await.unwrap();
        let state = workspace.setup().state().await.unwrap();
        (workspace, state)
    }

    async fn set_up(&self) -> Workspace {
        let (workspace, state) = self.run().await;
        assert!(state.ready(), "{state:?}");
        workspace
    }

    fn sandboxes_for(&self, wanted: &str) -> usize {
        let events = self.events.lock().unwrap();
        events
            .iter()
            .filter(
                |event| matches!(event, Event::SandboxStarted { purpose, .. } if purpose.starts_with(wanted)),
            )
            .count()
    }
}

fn backends() -> Vec<Backend> {
    if std::env::var_os("RUNNER_TEST_IMAGE").is_some() {
        return vec![Backend::Native, Backend::Docker];
    }
    skip("Docker, since RUNNER_TEST_IMAGE is not set");
    vec![Backend::Native]
}

async fn shell(sandbox: &mut Sandbox, script: &str) -> String {
    let finished = sandbox.run(Command::shell(script)).await.unwrap();
    assert_eq!(finished.exit_code, 0, "{script}: {}", finished.output.as_data());
    finished.output.as_data().to_owned()
}

/// What `script` prints in a fresh sandbox at `tree`.
async fn seen_at(workspace: &Workspace, tree: &TreeId, script: &str) -> String {
    let mut sandbox = workspace.sandboxes().open(tree, Stage::Check, "look").await.unwrap();
    let output = shell(&mut sandbox, script).await;
    sandbox.close().await;
    output
}

/// The first run of the project's first test command.
async fn tested(workspace: &Workspace, tree: &TreeId) -> CheckResult {
    let job = workspace.checks().run_job(tree, &workspace.plan().jobs[0], Side::Head).await.unwrap();
    job.tests().next().unwrap().1.clone()
}

/// What is collected after `script` has run at `tree`.
async fn edit(workspace: &Workspace, tree: &TreeId, script: &str) -> Collected {
    let mut sandbox = workspace.sandboxes().open(tree, Stage::Agent, "edit").await.unwrap();
    shell(&mut sandbox, script).await;
    let collected = ChangeCollector::new(workspace.sandboxes(), tree)
        .await
        .unwrap()
        .collect(&mut sandbox, &[])
        .await
        .unwrap();
    sandbox.close().await;
    collected
}

#[test]
fn plans_install_into_the_sandbox_s_home() {
    assert_eq!(runner_analysis::project::HOME, runner_sandbox::HOME);
}
