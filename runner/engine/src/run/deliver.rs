//! After a pass: publish, and mend a red CI for as long as the budget lasts.

use std::time::Instant;

use runner_record::ReasonCode;
use runner_record::event::{Decision, Hosted, RunKind};
use runner_remote::github::{GitHub, RepoRef};

use super::Session;
use crate::git::Repo;
use crate::pipeline::{Halt, Pipeline, unless_interrupted};
use crate::publish::{PublishMode, PublishRequest, Publisher, PullDraft, preflight};
use crate::upstream::{HostedRepo, locate};

/// The GitHub repository behind a clone or a URL, checked for whether the run could be published there.
/// `None` when it is not to be published. `known` is what an earlier run found.
pub(super) async fn destination(
    session: &Session,
    kind: RunKind,
    repo: &Repo,
    known: Option<&Hosted>,
) -> Result<Option<(GitHub, HostedRepo)>, Halt> {
    let PublishMode::Now(options) = &session.publish_mode else { return Ok(None) };
    let (env, log) = (session.settings.host_env(), &session.log);
    let asking = async {
        let (github, upstream) = match known {
            Some(hosted) => (GitHub::connect(env, Some(&hosted.host), log).await?, RepoRef::of(hosted)?),
            None => locate(&repo.location(), env, log).await?,
        };
        let issue = known.and_then(|hosted| hosted.issue);
        let repository = github.repository(&upstream).await?;
        preflight::check_repository(&github, &repository, issue, kind, options, log).await?;
        let upstream = HostedRepo::new(&github, repository, None);
        Ok::<_, Halt>(Some((github, upstream)))
    };
    unless_interrupted(&session.interruption, asking).await
}

/// Does nothing unless the run passed and is to be published.
pub(super) async fn deliver(
    session: &Session,
    github: Option<GitHub>,
    repo: &Repo,
    (mut pipeline, mut decision): (Pipeline, Decision),
) -> Result<(), Halt> {
    let (Some(github), PublishMode::Now(options)) = (github, session.publish_mode.clone()) else {
        return Ok(());
    };
    let request = PublishRequest {
        run_dir: session.dir.clone(),
        repo: Some(repo.clone()),
        upstream: None,
        sealed: false,
        options,
        env: session.settings.host_env().clone(),
        scratch_root: session.settings.sandbox.scratch_root.clone(),
    };
    let mut publisher = Publisher::new(github, request, session.log.clone());
    let confirm = async |draft: &PullDraft| match &session.person {
        Some(person) => person.approve(draft).await,
        None => true,
    };
    while decision.outcome.passed() {
        let started = Instant::now();
        // The decision stands, so that `runner publish` can take it from here.
        let Some(delivery) = session.interruption.run_until_cancelled(publisher.publish(&confirm)).await
        else {
            return Err(runner_record::Failure::service(
                ReasonCode::Interrupted,
                "publishing was interrupted",
            )
            .hint("`runner publish` goes on with it")
            .into());
        };
        let delivery = delivery?;
        let Some(log_excerpt) = delivery.ci_failure() else { break };
        decision = pipeline.repair_ci(log_excerpt, started.elapsed()).await?;
    }
    Ok(())
}
