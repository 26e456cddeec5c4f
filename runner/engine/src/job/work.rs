//! What `fix`, `gate` and a resumed run share, once they know their subject.

use runner_record::event::{AutoFix, Claim, Decision, Event, Gate, Revision, RunKind, Subject};
use runner_record::log::Log;
use runner_record::{Failure, ReasonCode, Untrusted};

use super::Session;
use super::repo_file::RepoFile;
use crate::git::{Identity, Repo};
use crate::guidelines::Guidelines;
use crate::pipeline::gates::Checks;
use crate::pipeline::history::{History, Unfinished};
use crate::pipeline::{Context, Halt, Opening, Pipeline, Site, Suite, in_time, set_up};
use crate::publish::PublishMode;
use crate::settings::Settings;
use crate::workspace::{PlannedWorkspace, Workspace};

pub(super) struct Assignment {
    pub job: RunKind,
    pub repo: Repo,
    pub subject: Subject,
    /// The subject's start holds an earlier run's commits, which may end in a checkpoint.
    pub resumed: Option<Unfinished>,
    pub opening: Opening,
    pub claim: Option<Claim>,
    pub hint: Option<Untrusted>,
    pub guidelines: Guidelines,
    pub skipped: Vec<Gate>,
}

impl Assignment {
    /// Goes straight to the gates.
    pub fn new(job: RunKind, repo: &Repo, subject: Subject, guidelines: Guidelines) -> Self {
        let (repo, opening) = (repo.clone(), Opening::Gates);
        Self {
            job,
            repo,
            subject,
            resumed: None,
            opening,
            claim: None,
            hint: None,
            guidelines,
            skipped: Vec::new(),
        }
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
    site(&RepoFile::read(repo, &base.tree, log).await?, repo, base, start, settings, log).open().await
}

/// A workspace at `start` that is set up, by the set-up role if need be and there is a model.
pub async fn prepare(repo: &Repo, start: &Revision, session: &Session) -> Result<(Workspace, Suite), Halt> {
    let Session { settings, log, interruption, .. } = session;
    let file = RepoFile::read(repo, &start.tree, log).await?;
    let (site, agent) =
        (Site { base_tree: None, ..site(&file, repo, start, start, settings, log) }, settings.agent(log));
    let preparing = async { set_up(site.open().await?, &agent, &site).await };
    in_time(&agent, interruption, preparing).await
}

/// Under the rules of `base`, and its `file`.
pub(super) fn site(
    file: &RepoFile,
    repo: &Repo,
    base: &Revision,
    start: &Revision,
    settings: &Settings,
    log: &Log,
) -> Site {
    let mut settings = settings.clone();
    settings.workspace.repo_commands = file.commands.clone();
    settings.workspace.rules_from = Some(base.tree.clone());
    Site {
        repo: repo.clone(),
        base_tree: Some(base.tree.clone()),
        start: start.clone(),
        settings,
        log: log.clone(),
    }
}

/// Runs the pipeline to its first decision.
pub(super) async fn carry_out(
    assignment: Assignment,
    session: &Session,
) -> Result<(Pipeline, Decision), Halt> {
    let Assignment { job, repo, mut subject, resumed, opening, claim, hint, guidelines, skipped } =
        assignment;
    let Session { settings, log, interruption, .. } = session;
    let (base, start) = (subject.base.clone(), subject.start.clone());

    let file = RepoFile::read(&repo, &base.tree, log).await?;
    let lower =
        if job == RunKind::Gate { file.auto_fix.over(AutoFix::default()) } else { AutoFix::default() };
    let auto_fix = settings.auto_fix.over(lower);
    subject.auto_fix = (lower != AutoFix::default()).then_some(auto_fix);
    subject.files = if start == base { Vec::new() } else { repo.diffstat(&base.tree, &start.tree).await? };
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
    let origin = if job == RunKind::Gate { start.clone() } else { base.clone() };
    let mut history = History::new(repo.clone(), log.clone(), &session.dir, identity, base.clone(), origin);
    if let Some(unfinished) = resumed {
        history.adopt(&start, job == RunKind::Gate, unfinished).await?;
    }
    // A run that has a subject can be resumed, so its commits must be in its folder by then.
    history.save().await?;
    log.append(Event::SubjectRead(Box::new(subject)));
    if let Some(claim) = &claim {
        log.append(Event::FixSubmitted(claim.clone()));
    }

    let agent = settings.agent(log);
    let mut site = site(&file, &repo, &base, history.origin(), settings, log);
    site.settings.workspace.report = Some(report.clone());
    let preparing = async { set_up(site.open_for(&start.tree, &report).await?, &agent, &site).await };
    let (workspace, suite) = in_time(&agent, interruption, Box::pin(preparing)).await?;
    let checks = Checks::new(workspace, job, &base.tree, report.clone(), suite, skipped.clone());

    let context = Context {
        job,
        site,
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
    let mut pipeline = Pipeline::new(context, checks, history, claim, opening);
    let decision = pipeline.decide().await?;
    Ok((pipeline, decision))
}
