//! `runner verify --rerun`: a finished run's proof and tests, observed again in fresh sandboxes.

use std::path::Path;

use runner_record::event::{CommandKind, Gate, GateResult, Job, word};
use runner_record::log::Log;
use runner_record::observer::{Check, Status, Verdict};
use runner_record::{Failure, Run};

use super::resume::{saved_head, subject_of};
use super::work::open_workspace;
use crate::git::Repo;
use crate::pipeline::Suite;
use crate::pipeline::gates::Checks;
use crate::settings::{SandboxShape, Settings};
use crate::workspace::BY_SETUP_ROLE;
use runner_analysis::project::CommandOverrides;

/// `repo` must hold the run's base. The run says which commands to repeat; the backend and the policy
/// are those in `settings`, since whoever checks a run need not trust the one who made it.
pub async fn rerun(
    run: &Run,
    run_dir: &Path,
    repo: &Repo,
    settings: Settings,
    log: &Log,
) -> Result<Verdict, Failure> {
    let (job, subject) = (run.start().job, subject_of(run)?);
    let repo = repo.at(&subject.base.commit).await?;
    let (base, head) = (repo.head(), saved_head(&repo, subject, run_dir).await?);
    let start = if job == Job::Gate { repo.resolve(&subject.authored().commit).await? } else { base.clone() };

    let mut workspace = open_workspace(&repo, &base, &start, &as_recorded(settings, run)?, log).await?;
    workspace.set_up().await?;
    let checks = Checks::new(
        workspace,
        job,
        &base.tree,
        subject.report.clone(),
        Suite::Absent("the run had none"),
        vec![Gate::Lint],
    );
    let mut results = Vec::new();
    if job == Job::Fix && run.waiver(Gate::Proof).is_none() {
        results.push(checks.proof(&head.tree, run.claim()).await?.result);
    }
    if run.waiver(Gate::Test).is_none() {
        results.push(checks.check(Gate::Test, &head.tree, run.claim(), false).await?.result);
    }
    Ok(judge(run, &results))
}

fn judge(run: &Run, results: &[GateResult]) -> Verdict {
    let verdict = |status, detail: String| Verdict::new(Check::Rerun, status, detail);
    if let Some(again) = results.iter().find(|again| !again.passed) {
        let why = again.findings.iter().find(|it| it.blocks()).map(|it| it.message.one_line(300));
        return verdict(
            Status::Fail,
            format!("{} fails now: {}", word(again.gate), why.unwrap_or_default().as_data()),
        );
    }
    let ran = |result: &GateResult| result.after.is_some();
    if let Some(again) = results.iter().find(|again| !ran(again) && run.gate(again.gate).is_some_and(ran)) {
        return verdict(Status::Fail, format!("{} ran a command then, and finds none now", word(again.gate)));
    }
    let names: Vec<_> = results.iter().filter(|again| ran(again)).map(|again| word(again.gate)).collect();
    match names.is_empty() {
        true => verdict(Status::Unknown, "the run has no command to repeat".into()),
        false => verdict(Status::Pass, format!("passed again in fresh sandboxes: {}", names.join(", "))),
    }
}

fn as_recorded(mut settings: Settings, run: &Run) -> Result<Settings, Failure> {
    let shape: SandboxShape =
        runner_policy::input::parse_toml(&run.start().sandbox_config, "the run's configuration")?;
    // Detection gives the same commands again. Only the set-up role's cannot be derived.
    let by_role = |kind| {
        let mut choices = run.commands().iter().filter(|choice| choice.kind == kind);
        Some(
            choices
                .find(|choice| choice.source.as_data().starts_with(BY_SETUP_ROLE))?
                .command
                .as_data()
                .to_owned(),
        )
    };
    settings.workspace.commands = CommandOverrides {
        setup: by_role(CommandKind::Setup).or(shape.commands.setup),
        test: by_role(CommandKind::Test).or(shape.commands.test),
        ..shape.commands
    };
    settings.workspace.services = shape.services;
    // A set-up that a stranger's run folder dictates must not serve this machine's later runs.
    settings.workspace.cache_dir = None;
    let sandbox = &mut settings.sandbox;
    sandbox.image = sandbox.image.take().or(shape.image);
    (sandbox.workdir, sandbox.seed_from_image) = (shape.workdir, shape.seed_from_image);
    sandbox.shell_init = shape.shell_init;
    sandbox.env = shape.env.into_iter().chain(std::mem::take(&mut sandbox.env)).collect();
    Ok(settings)
}
