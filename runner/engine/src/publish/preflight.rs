//! What to learn from GitHub before any token is spent.

use std::collections::BTreeMap;
use std::path::Path;

use runner_record::event::{BugReport, Comment, Hosted, RunKind};
use runner_record::log::Log;
use runner_record::{Failure, ReasonCode, Untrusted};
use runner_remote::github::{GitHub, Issue, IssueRef, Pull, RepoRef, Repository, Viewer};

use super::Wishes;
use super::access::Access;
use super::branch::Branch;
use super::obstacles::{self, Obstacle};
use crate::git::{self, Checkout, Source};

pub struct Intake {
    pub hosted: Hosted,
    /// Empty when there is no issue.
    pub report: BugReport,
    pub default_branch: String,
    /// The default branch, for [`git::Repo::obtain`].
    pub source: Source,
}

/// What is to become of a run that passes.
#[derive(Debug, Clone, Default)]
pub enum Intention {
    #[default]
    StayLocal,
    /// By another job, whose token this one does not hold.
    PublishLater,
    Publish(Wishes),
}

/// Reads an issue and its repository. What stands in the way of a pull request is a notice, or where one
/// is intended, a failure.
pub async fn intake(
    github: &GitHub,
    asked: &IssueRef,
    intention: &Intention,
    log: &Log,
) -> Result<Intake, Failure> {
    let (moved_to, issue) = match github.issue(asked).await {
        Err(failure) if failure.code == ReasonCode::NoSuchIssue => {
            github.repository(&asked.repo).await?;
            return Err(failure);
        }
        found => found?,
    };
    let upstream = github.repository(&moved_to.repo).await?;
    let at = IssueRef { repo: upstream.name.clone(), number: moved_to.number };
    if !at.repo.same_as(&asked.repo) || at.number != asked.number {
        if matches!(intention, Intention::PublishLater) {
            // The later job checks the run against the name that it was given.
            return Err(Failure::input(ReasonCode::IssueMoved, format!("{asked} has moved to {at}"))
                .hint("start again with the new name"));
        }
        log.notice(format!("{asked} has moved to {at}."));
    }
    let access = match intention {
        Intention::Publish(wishes) => check_access(github, &upstream, RunKind::Fix, wishes, log).await?,
        // Nothing is sent, so an unknown identity costs at most a needless notice.
        _ => {
            Access { viewer: github.viewer().await.unwrap_or_else(|_| Viewer::default()), destination: None }
        }
    };

    let mut found = obstacles::of_repository(&upstream, &access.viewer);
    let (of_issue, ours) = survey(github, &at, &issue, &access).await;
    found.extend(of_issue);
    if let Some(pull) = ours {
        log.notice(format!(
            "An earlier run's pull request for {at} is open, and no second one will be made: {}",
            pull.html_url.as_data()
        ));
    }
    match intention {
        Intention::StayLocal => {}
        Intention::PublishLater => obstacles::require_none_for_anybody(&found)?,
        Intention::Publish(wishes) => obstacles::require_none(&found, wishes)?,
    }
    found.iter().for_each(|obstacle| log.notice(format!("Before you publish: {}.", obstacle.reason)));

    let comments = github.comments(&at.repo, at.number).await?.into_iter().map(|comment| {
        let author = Some(comment.user.login).filter(|login| !login.is_empty());
        Comment { author: author.unwrap_or_else(|| Untrusted::new("ghost")), body: comment.body }
    });
    let report = BugReport { title: issue.title, body: issue.body, comments: comments.collect() };
    Ok(Intake::new(github, upstream, Some(at.number), report))
}

/// What the issue puts in the way, and our own pull request for it if one is open.
async fn survey(
    github: &GitHub,
    at: &IssueRef,
    issue: &Issue,
    access: &Access,
) -> (Vec<Obstacle>, Option<Pull>) {
    let mut found = obstacles::of_issue(at, issue, &access.viewer);
    let open = github.open_pulls(&at.repo).await.unwrap_or_default();
    let ours = Branch::for_issue(at.number).own_pull(github, &at.repo, access, &open, None).await;
    let ours = ours.unwrap_or_default();
    found.extend(obstacles::rival(github, at, &open, ours.as_ref().map(|pull| pull.number)).await);
    found.extend(ours.as_ref().filter(|pull| !pull.is_open()).map(obstacles::turned_down));
    (found, ours.filter(Pull::is_open))
}

/// Checks that work could be published whose report is at hand already. `issue` is where that came from.
pub async fn intake_repository(
    github: &GitHub,
    repo: &RepoRef,
    issue: Option<u64>,
    job: RunKind,
    wishes: &Wishes,
    log: &Log,
) -> Result<Intake, Failure> {
    let upstream = github.repository(repo).await?;
    let access = check_access(github, &upstream, job, wishes, log).await?;
    let mut found = obstacles::of_repository(&upstream, &access.viewer);
    if let Some(number) = issue {
        let (at, issue) = github.issue(&IssueRef { repo: upstream.name.clone(), number }).await?;
        // An open pull request may be added to, whatever has become of its issue.
        if let (of_issue, None) = survey(github, &at, &issue, &access).await {
            found.extend(of_issue);
        }
    }
    obstacles::require_none(&found, wishes)?;
    Ok(Intake::new(github, upstream, None, BugReport::default()))
}

async fn check_access(
    github: &GitHub,
    upstream: &Repository,
    job: RunKind,
    wishes: &Wishes,
    log: &Log,
) -> Result<Access, Failure> {
    let access = Access::check(github, upstream, job, wishes.fork.as_ref()).await?;
    access.warn_of_narrow_token(upstream, log);
    Ok(access)
}

impl Intake {
    fn new(github: &GitHub, upstream: Repository, issue: Option<u64>, report: BugReport) -> Self {
        let Repository { name, clone_url, default_branch, .. } = upstream;
        let hosted = Hosted { host: github.host().to_owned(), owner: name.owner, name: name.name, issue };
        let source =
            Source::Url { url: clone_url, branch: Some(default_branch.clone()), auth: github.git_auth() };
        Self { hosted, report, default_branch, source }
    }
}

/// The repository that a clone's issues and pull requests belong to.
pub fn repository_of(checkout: &Checkout) -> Option<RepoRef> {
    remotes(checkout).find_map(|url| RepoRef::parse(url).ok().filter(|repo| repo.host.is_some()))
}

/// Finds the GitHub repository behind a clone's path or a URL.
pub async fn locate(
    place: &str,
    env: &BTreeMap<String, String>,
    log: &Log,
) -> Result<(GitHub, RepoRef), Failure> {
    let mut addresses = vec![place.to_owned()];
    let named = if Path::new(place).exists() {
        let checkout = git::inspect(Path::new(place), env).await.ok();
        addresses.extend(checkout.iter().flat_map(remotes).cloned());
        checkout.as_ref().and_then(repository_of)
    } else {
        RepoRef::parse(place).ok()
    };
    let github = GitHub::connect(env, named.as_ref().and_then(|repo| repo.host.as_deref()), log).await?;
    if let Some(repo) = named {
        return Ok((github, repo));
    }
    // An address of another shape counts only if the operator's own server gives it as a `clone_url`.
    for address in
        addresses.iter().filter(|_| env.contains_key("GITHUB_API_URL")).map(|address| plain(address))
    {
        let mut tail = address.rsplit('/');
        let Some(guess) =
            tail.next().zip(tail.next()).and_then(|(name, owner)| RepoRef::new(None, owner, name))
        else {
            continue;
        };
        if github.find_repository(&guess).await?.is_some_and(|repo| plain(&repo.clone_url) == address) {
            return Ok((github, guess));
        }
    }
    Err(Failure::input(ReasonCode::NotOnGithub, "the repository has no remote on GitHub to publish to")
        .hint("add one with `git remote add origin URL`, or give --repo its URL"))
}

/// In a clone of a fork, `upstream` is by custom the project itself.
fn remotes(checkout: &Checkout) -> impl Iterator<Item = &String> {
    let preferred = ["upstream", "origin"].into_iter().filter_map(|name| checkout.remotes.get(name));
    preferred.chain(checkout.remotes.values())
}

fn plain(address: &str) -> &str {
    address.trim_start_matches("file://").trim_end_matches('/').trim_end_matches(".git")
}
