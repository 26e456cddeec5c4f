//! The commits of a change, who made each, and the files that save them.

use std::path::{Path, PathBuf};

use runner_record::event::{Commit, Dropped, Event, Revision, Step, word};
use runner_record::log::Log;
use runner_record::{Failure, Untrusted, folder};

use crate::git::{Identity, Repo};
use runner_analysis::guardrails::Author;

const ROUND_MARK: &str = "(runner auto-fix)";
pub const FORMAT_SUBJECT: &str = "style: apply the project's formatter (runner auto-fix)";

pub fn round_subject(step: Step) -> String {
    format!("fix: {} findings {ROUND_MARK}", word(step))
}

/// Authorship is read from the subjects, so that a resumed run judges old commits as their own run did.
fn author_of(subject: &Untrusted) -> Author {
    match subject.as_data() {
        FORMAT_SUBJECT => Author::Formatter,
        subject if subject.ends_with(ROUND_MARK) => Author::FixRound,
        _ => Author::First,
    }
}

pub struct History {
    repo: Repo,
    log: Log,
    run_dir: PathBuf,
    identity: Identity,
    base: Revision,
    /// The last revision that a person wrote: the base, or for `gate` the author's branch.
    origin: Revision,
    /// What `runner` has put on top of `origin`, with each subject.
    commits: Vec<(Revision, Untrusted)>,
}

impl History {
    pub fn new(
        repo: Repo,
        log: Log,
        run_dir: &Path,
        identity: Identity,
        base: Revision,
        origin: Revision,
    ) -> Self {
        Self { repo, log, run_dir: run_dir.into(), identity, base, origin, commits: Vec::new() }
    }

    /// Takes over an earlier run's commits. With `authored`, those before its fix rounds are a person's.
    pub async fn adopt(&mut self, head: &Revision, authored: bool) -> Result<(), Failure> {
        self.commits = self.repo.commits(&self.base.commit, &head.commit).await?;
        let own =
            self.commits.iter().rposition(|(_, subject)| authored && author_of(subject) == Author::First);
        if let Some(last) = own {
            self.origin = self.commits[last].0.clone();
            self.commits.drain(..=last);
        }
        Ok(())
    }

    pub fn base(&self) -> &Revision {
        &self.base
    }

    pub fn origin(&self) -> &Revision {
        &self.origin
    }

    pub fn head(&self) -> &Revision {
        self.commits.last().map_or(&self.origin, |(revision, _)| revision)
    }

    /// The commits that `runner` made below the head.
    pub fn before_head(&self) -> impl Iterator<Item = &Revision> {
        self.commits.iter().rev().skip(1).rev().map(|(revision, _)| revision)
    }

    pub fn rounds_for(&self, step: Step) -> u32 {
        self.commits.iter().filter(|(_, subject)| subject.as_data() == round_subject(step)).count() as u32
    }

    /// The trees before and after each unbroken run of a model's fix rounds. Taken together, a round
    /// that undoes an earlier one leaves nothing to object to.
    pub fn fix_stretches(&self) -> Vec<(&str, &str)> {
        let mut stretches: Vec<(&str, &str)> = Vec::new();
        let mut before = self.origin.tree.as_str();
        let mut open = false;
        for (revision, subject) in &self.commits {
            let by_round = author_of(subject) == Author::FixRound;
            match stretches.last_mut() {
                Some((_, after)) if open && by_round => *after = &revision.tree,
                _ if by_round => stretches.push((before, &revision.tree)),
                _ => {}
            }
            (before, open) = (&revision.tree, by_round);
        }
        stretches
    }

    /// Makes no commit if `tree` is the head's.
    pub async fn commit(&mut self, tree: &str, message: &str, dropped: Vec<Dropped>) -> Result<(), Failure> {
        if tree == self.head().tree {
            if !dropped.is_empty() {
                let each = dropped.iter().map(|it| format!("{} ({})", it.path.as_data(), it.reason));
                self.log
                    .notice(format!("nothing was kept; left out {}", each.collect::<Vec<_>>().join(", ")));
            }
            return Ok(());
        }
        let subject = Untrusted::new(message.lines().next().unwrap_or_default());
        let revision = self.repo.commit(&self.head().commit, tree, message, &self.identity).await?;
        let files = self.repo.diffstat(&self.base.tree, tree).await?;
        self.commits.push((revision.clone(), subject.clone()));
        if let Err(failure) = self.save().await {
            // The bundle may be written already, and must not get ahead of the log.
            self.commits.pop();
            return self.save().await.and(Err(failure));
        }
        let Revision { commit, tree } = revision;
        self.log.append(Event::Committed(Commit { commit, tree, subject, files, dropped }));
        Ok(())
    }

    pub async fn roll_back(&mut self, reason: &str) -> Result<(), Failure> {
        self.commits.pop();
        self.save().await?;
        let Revision { commit, tree } = self.head().clone();
        self.log.append(Event::RolledBack { commit, tree, reason: reason.into() });
        Ok(())
    }

    /// Brings the run folder's patch and bundle up to the head, so that even a killed run can be resumed.
    pub async fn save(&self) -> Result<(), Failure> {
        let (base, head) = (&self.base, self.head());
        let (bundle, patch) = (self.run_dir.join(folder::BUNDLE), self.run_dir.join(folder::PATCH));
        if head.commit == base.commit {
            let _ = std::fs::remove_file(bundle);
            return folder::write(&patch, b"");
        }
        self.repo.write_bundle(&base.commit, &head.commit, &bundle).await?;
        folder::write(&patch, &self.repo.patch(&base.tree, &head.tree).await?)
    }
}
