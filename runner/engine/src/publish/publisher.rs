//! Checks a run folder, pushes the commit that passed, and opens its pull request.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use runner_analysis::verdict::RULES;
use runner_policy::Policy;
use runner_record::attestation::PublicKey;
use runner_record::event::{Event, Phase, Publication, RunKind};
use runner_record::log::Log;
use runner_record::{CommitId, Failure, ReasonCode, Run, Untrusted, observer};
use runner_remote::github::{GitHub, NewPull, Opened, Pull, RepoRef};

use super::branch::{self, Push};
use super::candidate::{self, Candidate};
use super::obstacles::{self, Obstacle};
use super::{CiVerdict, Draft, Wishes, ci, saved};
use crate::git::Repo;

pub struct Delivering {
    pub run_dir: PathBuf,
    /// The repository that the run used. Without it, upstream is cloned.
    pub repo: Option<Repo>,
    /// Where to publish a run that does not itself say.
    pub upstream: Option<RepoRef>,
    /// False while the run is still going.
    pub sealed: bool,
    pub wishes: Wishes,
    pub env: BTreeMap<String, String>,
    pub scratch_root: PathBuf,
}

pub enum Delivery {
    /// Nothing was sent: the run did not pass, the project refuses such work, or the person said no.
    Withheld {
        code: ReasonCode,
        reason: Untrusted,
    },
    Published {
        publication: Publication,
        ci: Option<CiVerdict>,
    },
}

impl Delivery {
    /// The part of CI's log that matters, when the failure is ours to mend.
    pub fn ci_failure(&self) -> Option<&Untrusted> {
        match self {
            Delivery::Published { ci, .. } => ci.as_ref()?.failure(),
            Delivery::Withheld { .. } => None,
        }
    }
}

pub struct Publisher {
    github: GitHub,
    job: Delivering,
    log: Log,
    standards: observer::Options,
    confirmed: bool,
}

impl Publisher {
    pub fn new(github: GitHub, job: Delivering, log: Log) -> Self {
        let standards =
            observer::Options { closed: job.sealed, env: job.env.clone(), ..observer::Options::new(RULES) };
        Self { github, job, log, standards, confirmed: false }
    }

    /// Has the observer also hold the run to the operator's own policy, and to a signature by `key`.
    #[must_use]
    pub fn requiring(mut self, policy: Option<Policy>, key: Option<PublicKey>) -> Self {
        (self.standards.policy, self.standards.key) = (policy.map(Arc::new), key);
        self
    }

    /// Publishes the run's head, then follows CI if asked. It is safe to repeat, and after a CI fix
    /// round it adds the new commit. `confirm` is asked once for a pull request, before the first write.
    pub async fn deliver(&mut self, confirm: impl AsyncFnOnce(&Draft) -> bool) -> Result<Delivery, Failure> {
        if self.job.sealed {
            // The folder may come from anywhere, so nothing in it is acted on unchecked.
            candidate::observe(&self.job.run_dir, &self.standards, None).await?;
        }
        let run = Run::open(&self.job.run_dir)?;
        if !run.decision().is_some_and(|decision| decision.outcome.passed()) {
            let reason = format!(
                "Only a run that passed its gates is published. This one: {}",
                run.result().reason.as_data()
            );
            return Ok(self.withheld(ReasonCode::NotPassed, reason));
        }
        self.log.append(Event::PhaseStarted { phase: Phase::Publish });
        if let Some(ban) = run.subject().and_then(|subject| subject.ban.as_ref()) {
            return Ok(self.banned(ban));
        }
        let candidate = Candidate::examine(&self.github, &mut self.job, &self.standards, run).await?;
        if let Some(ban) = candidate.manners.ban.as_ref().filter(|_| candidate.is_model_written) {
            return Ok(self.banned(ban));
        }
        let Some((pull, publication)) = self.publish(&candidate, confirm).await? else {
            return Ok(self.withheld(
                ReasonCode::Declined,
                "Nothing was sent. `runner publish RUN` can send it later.".into(),
            ));
        };
        self.log.append(Event::Published(publication.clone()));
        saved::save(&self.job.run_dir, &publication, None)?;

        let mut verdict = None;
        if !publication.earlier && pull.is_open() {
            let watch =
                ci::Watch { github: &self.github, candidate: &candidate, pull: &pull, log: &self.log };
            verdict = watch.follow(self.job.wishes.watch_ci).await;
            saved::save(&self.job.run_dir, &publication, verdict.as_ref())?;
        }
        Ok(Delivery::Published { publication, ci: verdict })
    }

    /// `None` when the person declines.
    async fn publish(
        &mut self,
        candidate: &Candidate,
        confirm: impl AsyncFnOnce(&Draft) -> bool,
    ) -> Result<Option<(Pull, Publication)>, Failure> {
        let Candidate { upstream, access, branch, commit, .. } = candidate;
        let open = self.github.open_pulls(&upstream.name).await?;
        let mut found = obstacles::of_repository(upstream, &access.viewer);
        // Before our own is looked for, or one that another run opens meanwhile would pass for a rival's.
        let rival = match candidate.issue() {
            Some(at) => obstacles::rival(&self.github, &at, &open, None).await,
            None => None,
        };
        match branch.own_pull(&self.github, &upstream.name, access, &open, Some(commit)).await? {
            Some(pull) if pull.is_open() => return self.add_to(pull, candidate, &found, confirm).await,
            Some(pull) if pull.is_merged() && pull.head.sha == *commit => {
                return Ok(Some(candidate.published(pull, commit)));
            }
            closed => found.extend(closed.as_ref().map(obstacles::turned_down)),
        }
        if let Some(at) = candidate.issue() {
            found.extend(obstacles::of_issue(&at, &self.github.issue(&at).await?.1, &access.viewer));
        }
        found.extend(rival);
        obstacles::require_none(&found, &self.job.wishes)?;

        let action = format!(
            "Open this as a draft pull request on {}, into {}, from {}:{}",
            upstream.name,
            candidate.base_branch,
            access.owner().unwrap_or("your fork"),
            branch.name
        );
        let draft = candidate.draft(action, &found);
        // An earlier yes was for a pull request that has been closed since.
        self.confirmed = false;
        if !self.agreed(&draft, confirm).await {
            return Ok(None);
        }
        if !self.job.wishes.attended {
            draft.cautions.iter().for_each(|caution| self.log.notice(format!("Note: {}", caution.as_data())));
        }
        self.open(candidate, &draft).await.map(Some)
    }

    async fn open(&self, candidate: &Candidate, draft: &Draft) -> Result<(Pull, Publication), Failure> {
        let Candidate { upstream, access, branch, commit, repo, .. } = candidate;
        let (github, log) = (&self.github, &self.log);
        let to = match &access.destination {
            Some(destination) => destination.clone(),
            None => branch::ready_fork(github, &upstream.name, log).await?,
        };
        let push =
            Push { github, repo, commit, upstream, to: &to, may_be_new: access.destination.is_none(), log };
        let mut name = branch.name.clone();
        if !push.to_branch(&name).await? {
            name = branch.alternative(commit).ok_or_else(|| other_commits(&to.name, &name))?;
            if let Some(pull) = branch.rivals_pull(github, &upstream.name, &to.name).await? {
                let tip = pull.head.sha.clone();
                return Ok(self.earlier(candidate, pull, &tip));
            }
            if !push.to_branch(&name).await? {
                return Err(other_commits(&to.name, &name));
            }
        }
        let new = NewPull {
            title: &draft.title,
            body: &draft.body,
            base: &candidate.base_branch,
            from: &to.name,
            branch: &name,
        };
        let mut pull = match github.open_pull(&upstream.name, &new).await? {
            Opened::Draft(pull) | Opened::Existing(pull) => pull,
            Opened::Ready(pull) => {
                log.notice(format!(
                    "{} has no drafts, so the pull request is an ordinary one.",
                    upstream.name
                ));
                pull
            }
        };
        pull.head.branch = name;
        let (pull, publication) = candidate.published(pull, commit);
        Ok((pull, Publication { repository: Untrusted::new(to.name.to_string()), ..publication }))
    }

    /// Brings an open pull request up to the commit, if that loses nothing.
    async fn add_to(
        &mut self,
        pull: Pull,
        candidate: &Candidate,
        found: &[Obstacle],
        confirm: impl AsyncFnOnce(&Draft) -> bool,
    ) -> Result<Option<(Pull, Publication)>, Failure> {
        let Candidate { upstream, commit, repo, run, .. } = candidate;
        let to = match (pull.head.repository(), &candidate.access.destination) {
            (Some(name), _) => self.github.repository(&name).await?,
            (None, Some(destination)) => destination.clone(),
            (None, None) => self.github.fork(&upstream.name).await?,
        };
        let tip =
            repo.fetch_branch(&to.clone_url, &pull.head.branch, self.github.git_auth().as_ref()).await?;
        let tip = tip.map_or_else(|| pull.head.sha.clone(), |tip| tip.commit);
        if repo.is_ancestor(commit, &tip).await? {
            self.log.notice("The pull request holds this commit already.");
            return Ok(Some(candidate.published(pull, commit)));
        }
        if !repo.is_ancestor(&tip, commit).await? {
            let is_second_try =
                run.start().job == RunKind::Fix && run.start().parent.is_none() && !self.confirmed;
            return match is_second_try {
                true => Ok(Some(self.earlier(candidate, pull, &tip))),
                false => Err(other_commits(&to.name, &pull.head.branch)),
            };
        }
        obstacles::require_none(found, &self.job.wishes)?;
        let action = format!("Push {commit} to the open pull request {}", pull.html_url.as_data());
        if !self.agreed(&candidate.draft(action, found), confirm).await {
            return Ok(None);
        }
        let push =
            Push { github: &self.github, repo, commit, upstream, to: &to, may_be_new: false, log: &self.log };
        match push.to_branch(&pull.head.branch).await? {
            true => Ok(Some(candidate.published(pull, commit))),
            false => Err(other_commits(&to.name, &pull.head.branch)),
        }
    }

    async fn agreed(&mut self, draft: &Draft, confirm: impl AsyncFnOnce(&Draft) -> bool) -> bool {
        self.confirmed = self.confirmed || confirm(draft).await;
        self.confirmed
    }

    fn earlier(&self, candidate: &Candidate, pull: Pull, tip: &CommitId) -> (Pull, Publication) {
        self.log.notice(format!(
            "An earlier run's pull request is open and was left as it is: {}. This run's patch stays local.",
            pull.html_url.as_data()
        ));
        let (pull, publication) = candidate.published(pull, tip);
        (pull, Publication { earlier: true, ..publication })
    }

    fn banned(&self, sentence: &Untrusted) -> Delivery {
        let reason =
            format!("The project refuses AI contributions, so the patch stays local: {}", sentence.as_data());
        self.withheld(ReasonCode::AiContributionsRefused, reason)
    }

    fn withheld(&self, code: ReasonCode, reason: String) -> Delivery {
        self.log.notice(&reason);
        self.log.append(Event::Withheld { code: code.clone() });
        Delivery::Withheld { code, reason: Untrusted::new(reason) }
    }
}

fn other_commits(repository: &RepoRef, branch: &str) -> Failure {
    Failure::input(
        ReasonCode::BranchHasOtherCommits,
        format!("{branch} in {repository} has commits that this run does not, so nothing was pushed"),
    )
    .hint("take those commits into your branch and run `runner gate --publish` on it")
}
