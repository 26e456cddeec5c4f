//! What `fix`, `gate` and a resumed run share, once they know their subject.

use runner_record::event::{AutoFix, Decision, Event, Gate, Revision, RunKind, Subject};
use runner_record::log::Log;
use runner_record::{Failure, ReasonCode, Untrusted};

use super::Session;
use super::repo_file::RepoFile;
use crate::git::{Identity, Repo};
use crate::guidelines::Guidelines;
use crate::pipeline::gates::Gates;
use crate::pipeline::history::{History, HistoryStart};
use crate::pipeline::{
    EntryPoint, GivenTests, Halt, Pipeline, PriorWork, RunContext, TestSuite, WorkspaceSource, in_time,
    set_up,
};
use crate::publish::PublishMode;
use crate::settings::Settings;
use crate::workspace::{PlannedWorkspace, Workspace};

/// What a pipeline is to work on.
pub(super) struct PipelineInput {
    pub kind: RunKind,
    pub repo: Repo,
    pub subject: Subject,
    pub history: HistoryStart,
    pub prior: PriorWork,
    pub entry: EntryPoint,
    pub hint: Option<Untrusted>,
    pub guidelines: Guidelines,
    pub skipped: Vec<Gate>,
}

impl PipelineInput {
    /// For a new run that goes straight to the gates.
    pub fn new(kind: RunKind, repo: &Repo, subject: Subject, guidelines: Guidelines) -> Self {
        let history = HistoryStart { origin: subject.start.clone(), commits: Vec::new(), claim: None };
        let (repo, entry, (prior, hint, skipped)) = (repo.clone(), EntryPoint::Gates, Default::default());
        Self { kind, repo, subject, history, prior, entry, hint, guidelines, skipped }
    }
}

/// A workspace that is not yet set up, whose sandboxes start at `start` under the rules and the
/// `.runner.toml` of `base`.
pub async fn open_workspace(
    repo: &Repo,
    base: &Revision,
    start: &Revision,
    settings: &Settings,
    log: &Log,
) -> Result<PlannedWorkspace, Failure> {
    workspace_source(&RepoFile::read(repo, &base.tree, log).await?, repo, base, start, settings, log)
        .open()
        .await
}

/// A workspace at `start` that is set up, by the set-up role if need be and there is a model.
pub async fn prepare(
    repo: &Repo,
    start: &Revision,
    session: &Session,
) -> Result<(Workspace, TestSuite), Halt> {
    let Session { settings, log, interruption, .. } = session;
    let file = RepoFile::read(repo, &start.tree, log).await?;
    let (source, agent) = (
        WorkspaceSource { base_tree: None, ..workspace_source(&file, repo, start, start, settings, log) },
        settings.agent(log),
    );
    let preparing = async { set_up(source.open().await?, &agent, &source, GivenTests::RunNow).await };
    in_time(&agent, interruption, preparing).await
}

/// Under the rules of `base`, and its `file`.
pub(super) fn workspace_source(
    file: &RepoFile,
    repo: &Repo,
    base: &Revision,
    start: &Revision,
    settings: &Settings,
    log: &Log,
) -> WorkspaceSource {
    let mut settings = settings.clone();
    settings.workspace.repo_commands = file.commands.clone();
    settings.workspace.rules_from = Some(base.tree.clone());
    WorkspaceSource {
        repo: repo.clone(),
        base_tree: Some(base.tree.clone()),
        start: start.clone(),
        settings,
        log: log.clone(),
    }
}

/// Saves the commits that a run starts with, and logs its subject and what it takes over.
pub(super) async fn open_history(
    repo: &Repo,
    mut subject: Subject,
    start: HistoryStart,
    prior: &PriorWork,
    identity: Identity,
    session: &Session,
) -> Result<History, Failure> {
    let (log, base) = (&session.log, subject.base.clone());
    subject.files = if subject.start == base {
        Vec::new()
    } else {
        repo.diffstat(&base.tree, &subject.start.tree).await?
    };
    subject.past_review = prior.review.clone();
    subject.inherited =
        Some(start.commits.iter().map(|it| (it.revision.commit.clone(), it.provenance)).collect());
    // A run that has a subject can be resumed, so its commits must be in its folder by then.
    let history = History::open(repo.clone(), log.clone(), &session.dir, identity, base, start).await?;
    log.append(Event::SubjectRead(Box::new(subject)));
    if let Some(claim) = history.claim() {
        log.append(Event::FixSubmitted(claim.clone()));
    }
    prior.regressions.iter().for_each(|regression| log.append(Event::RegressionObserved(regression.clone())));
    Ok(history)
}

/// Runs the pipeline to its first decision.
pub(super) async fn run_pipeline(
    input: PipelineInput,
    session: &Session,
) -> Result<(Pipeline, Decision), Halt> {
    let PipelineInput { kind, repo, mut subject, history, prior, entry, hint, guidelines, skipped } = input;
    let Session { settings, log, interruption, .. } = session;
    let (base, start) = (subject.base.clone(), subject.start.clone());

    let file = RepoFile::read(&repo, &base.tree, log).await?;
    let lower =
        if kind == RunKind::Gate { file.auto_fix.over(AutoFix::default()) } else { AutoFix::default() };
    let auto_fix = settings.auto_fix.over(lower);
    subject.auto_fix = (lower != AutoFix::default()).then_some(auto_fix);
    let report = subject.report.clone();

    let identity = settings.commits.identity(repo.identity().await?);
    if identity.email == Identity::default().email && !matches!(session.publish_mode, PublishMode::Local) {
        return Err(Failure::input(
            ReasonCode::NoIdentity,
            "the commits would have no author to publish them under",
        )
        .hint("set git's user.name and user.email, or `name` and `email` under [commits]")
        .into());
    }
    let history = open_history(&repo, subject, history, &prior, identity, session).await?;

    let agent = settings.agent(log);
    let mut source = workspace_source(&file, &repo, &base, history.origin(), settings, log);
    source.settings.workspace.report = Some(report.clone());
    let preparing = async {
        set_up(source.open_for(&start.tree, &report).await?, &agent, &source, GivenTests::RunLater).await
    };
    let (workspace, suite) = in_time(&agent, interruption, Box::pin(preparing)).await?;
    let gates = Gates::new(workspace, kind, &base.tree, report.clone(), suite, skipped.clone());

    let context = RunContext {
        kind,
        source,
        report,
        guidelines,
        hint,
        agent,
        has_model: settings.has_model(),
        auto_fix,
        skipped,
        prompts: settings.prompts.clone(),
        policy: settings.sandbox.policy.clone(),
        person: session.person.clone(),
        interruption: interruption.clone(),
        log: log.clone(),
    };
    let mut pipeline = Pipeline::new(context, gates, history, prior, entry);
    let decision = pipeline.decide().await?;
    Ok((pipeline, decision))
}
