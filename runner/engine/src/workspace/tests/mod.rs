//! Real repositories in real sandboxes: native ones, and Docker's too where `RUNNER_TEST_IMAGE` names an image.

mod caching;
mod collecting;
mod freshness;

use runner_policy::Policy;
use runner_record::TreeId;
use runner_record::event::Event;
use runner_sandbox::{Backend, Command, Sandbox, Settings};

use super::*;
use crate::git::testing::{Fixture, write};
use runner_fakes::skip;

const NO_BINARIES: &[&str] = &[];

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

    /// A new run on the repository's head, not yet set up.
    async fn run(&self) -> Workspace {
        let (log, events) = (Log::unsaved(), Arc::clone(&self.events));
        log.watch(move |entry| events.lock().unwrap().push(entry.event.clone()));
        let image = std::env::var("RUNNER_TEST_IMAGE").ok().filter(|_| self.backend == Backend::Docker);
        let sandbox = Settings::new(
            Arc::new(self.policy.clone()),
            self.fixture.beside("scratch"),
            std::env::vars().collect(),
        );
        let launcher =
            Launcher::new(Settings { backend: self.backend, image, ..sandbox }, log.clone()).await.unwrap();
        let repo = self.fixture.repo().await;
        let start = repo.with_uncommitted().await.unwrap();
        Workspace::new(repo, launcher, start, self.settings.clone(), log).await.unwrap()
    }

    async fn set_up(&self) -> Workspace {
        let mut workspace = self.run().await;
        let state = workspace.set_up().await.unwrap();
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
    let mut sandbox = workspace.open(tree, Stage::Check, "look").await.unwrap();
    let output = shell(&mut sandbox, script).await;
    sandbox.close().await;
    output
}

/// The first run of the project's first test command.
async fn tested(workspace: &Workspace, tree: &TreeId) -> Seen {
    let survey = workspace.survey(tree, &workspace.plan.jobs[0], Side::Head).await.unwrap();
    survey.tests().next().unwrap().1.clone()
}

/// What is collected after `script` has run at `tree`.
async fn edit(workspace: &Workspace, tree: &TreeId, script: &str) -> Collected {
    let mut sandbox = workspace.open(tree, Stage::Agent, "edit").await.unwrap();
    shell(&mut sandbox, script).await;
    let collected = workspace.collect(&mut sandbox, tree, NO_BINARIES).await.unwrap();
    sandbox.close().await;
    collected
}

#[test]
fn plans_install_into_the_sandbox_s_home() {
    assert_eq!(runner_analysis::project::HOME, runner_sandbox::HOME);
}
