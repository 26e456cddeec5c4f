//! The commits of a change, who made each, and the files that save them.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use runner_record::event::{Commit, Dropped, Event, FileStat, Revision, RoundKind, word};
use runner_record::log::Log;
use runner_record::{Failure, TreeId, Untrusted, folder};

use crate::git::{Identity, Repo};
use crate::workspace::Collected;
use runner_analysis::guardrails::Author;

/// The body of a checkpoint's message, by which a resumed run knows one.
pub const CHECKPOINT_BODY: &str = "The run stopped before this change was handed in. No gate has checked it.";
const ROUND_MARK: &str = "(runner auto-fix)";
pub const FORMAT_SUBJECT: &str = "style: apply the project's formatter (runner auto-fix)";

pub fn round_subject(step: RoundKind) -> String {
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

/// The checkpoints that end an earlier run's commits. Only an earlier release leaves more than one.
#[derive(Clone, Copy, Default)]
pub struct Unfinished {
    pub commits: usize,
    /// They hold the first implementation, and not just a fix round.
    pub is_implementation: bool,
}

impl Unfinished {
    /// Looks at the commits after `origin`.
    pub async fn find(repo: &Repo, origin: &Revision, head: &Revision) -> Result<Self, Failure> {
        let messages = repo.messages(&origin.commit, &head.commit).await?;
        let is_checkpoint = |message: &&Untrusted| message.as_data().lines().nth(2) == Some(CHECKPOINT_BODY);
        let checkpoints: Vec<_> = messages.iter().rev().take_while(is_checkpoint).collect();
        let is_first = |message: &&Untrusted| author_of(&subject_of(message.as_data())) == Author::First;
        Ok(Self { commits: checkpoints.len(), is_implementation: checkpoints.iter().any(is_first) })
    }
}

fn subject_of(message: &str) -> Untrusted {
    Untrusted::new(message.lines().next().unwrap_or_default())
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
    /// How many of those, at the end, are an earlier run's checkpoints, which the next commit replaces.
    unfinished: usize,
    /// The change from the base to the commit below them.
    finished_files: Vec<FileStat>,
    /// In the run folder, and not in the log: it becomes the head only if the run stops.
    checkpoint: Mutex<Option<Commit>>,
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
        let (commits, unfinished, finished_files, checkpoint) = Default::default();
        let run_dir = run_dir.into();
        Self { repo, log, run_dir, identity, base, origin, commits, unfinished, finished_files, checkpoint }
    }

    /// Takes over an earlier run's commits. With `authored`, those before its fix rounds are a person's.
    pub async fn adopt(
        &mut self,
        head: &Revision,
        authored: bool,
        unfinished: Unfinished,
    ) -> Result<(), Failure> {
        self.commits = self.repo.commits(&self.base.commit, &head.commit).await?;
        let own =
            self.commits.iter().rposition(|(_, subject)| authored && author_of(subject) == Author::First);
        if let Some(last) = own {
            self.origin = self.commits[last].0.clone();
            self.commits.drain(..=last);
        }
        self.unfinished = unfinished.commits.min(self.commits.len());
        if self.unfinished > 0 {
            self.finished_files = self.repo.diffstat(&self.base.tree, &self.finished().tree).await?;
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

    /// The head's subject, if the head is an earlier run's checkpoint.
    pub fn unfinished_subject(&self) -> Option<&Untrusted> {
        self.commits.last().filter(|_| self.unfinished > 0).map(|(_, subject)| subject)
    }

    /// The parent of the next commit.
    fn finished(&self) -> &Revision {
        self.commits.iter().rev().nth(self.unfinished).map_or(&self.origin, |(revision, _)| revision)
    }

    /// The commits that `runner` made below the head.
    pub fn before_head(&self) -> impl Iterator<Item = &Revision> {
        self.commits.iter().rev().skip(1).rev().map(|(revision, _)| revision)
    }

    pub fn rounds_for(&self, step: RoundKind) -> u32 {
        self.commits.iter().filter(|(_, subject)| subject.as_data() == round_subject(step)).count() as u32
    }

    /// The trees before and after each unbroken run of a model's fix rounds. Taken together, a round
    /// that undoes an earlier one leaves nothing to object to.
    pub fn fix_stretches(&self) -> Vec<(&TreeId, &TreeId)> {
        let mut stretches: Vec<(&TreeId, &TreeId)> = Vec::new();
        let mut before = &self.origin.tree;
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

    /// Takes the place of any checkpoint. Makes no commit if `tree` is that of the last finished one.
    pub async fn commit(
        &mut self,
        tree: &TreeId,
        message: &str,
        dropped: Vec<Dropped>,
    ) -> Result<(), Failure> {
        let commit = self.write(tree, message, &self.identity, dropped, b"").await?;
        self.record(commit);
        Ok(())
    }

    /// Puts work that was not handed in into the run folder, in place of the last such save.
    pub async fn checkpoint(&self, work: &Collected, message: &str) -> Result<(), Failure> {
        // It is never published, and signing may ask for a passphrase each time.
        let identity = Identity { signing: None, ..self.identity.clone() };
        let commit =
            self.write(&work.tree, message, &identity, work.dropped.clone(), &work.submodule_patch).await?;
        *self.checkpoint.lock() = Some(commit);
        Ok(())
    }

    /// Makes the last checkpoint the head of a run that stops. It writes no file, so it works on a full disk.
    pub fn keep_checkpoint(&mut self) {
        if let Some(commit) = self.checkpoint.get_mut().take() {
            self.record(commit);
        }
    }

    /// For a fix round whose edits are not wanted.
    pub async fn discard_checkpoint(&mut self) -> Result<(), Failure> {
        if self.checkpoint.get_mut().is_some() {
            self.save().await?;
            *self.checkpoint.get_mut() = None;
        }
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
        self.save_up_to(self.head(), b"").await.map(drop)
    }

    /// Commits `tree` on the last finished commit, and saves that. The log is not told.
    async fn write(
        &self,
        tree: &TreeId,
        message: &str,
        identity: &Identity,
        dropped: Vec<Dropped>,
        submodule_patch: &[u8],
    ) -> Result<Commit, Failure> {
        let revision = match self.finished() {
            parent if parent.tree == *tree => parent.clone(),
            parent => self.repo.commit(&parent.commit, tree, message, identity).await?,
        };
        let files = self.save_up_to(&revision, submodule_patch).await?;
        Ok(Commit {
            commit: revision.commit,
            tree: revision.tree,
            subject: subject_of(message),
            files,
            dropped,
        })
    }

    /// Moves the head to what [`History::write`] saved.
    fn record(&mut self, new: Commit) {
        *self.checkpoint.get_mut() = None;
        if self.unfinished > 0 {
            self.commits.truncate(self.commits.len() - std::mem::take(&mut self.unfinished));
            let (Revision { commit, tree }, files) =
                (self.head().clone(), std::mem::take(&mut self.finished_files));
            self.log.append(Event::CheckpointUndone { commit, tree, files });
        }
        if new.commit != self.head().commit {
            let revision = Revision { commit: new.commit.clone(), tree: new.tree.clone() };
            self.commits.push((revision, new.subject.clone()));
            self.log.append(Event::Committed(new));
        } else if !new.dropped.is_empty() {
            let each = new.dropped.iter().map(|it| format!("{} ({})", it.path.as_data(), it.reason));
            self.log.notice(format!("nothing was kept; left out {}", each.collect::<Vec<_>>().join(", ")));
        }
    }

    /// Gives the change's diffstat. If it fails or is dropped, the folder is as it was.
    async fn save_up_to(&self, head: &Revision, submodule_patch: &[u8]) -> Result<Vec<FileStat>, Failure> {
        let (repo, base) = (&self.repo, &self.base);
        let bundle = async {
            if head.commit == base.commit {
                Ok(Vec::new())
            } else {
                repo.bundle(&base.commit, &head.commit).await
            }
        };
        let (bundle, patch, files) = tokio::try_join!(
            bundle,
            repo.patch(&base.tree, &head.tree),
            repo.diffstat(&base.tree, &head.tree)
        )?;
        let paths =
            [folder::BUNDLE, folder::PATCH, folder::SUBMODULE_PATCH].map(|name| self.run_dir.join(name));
        let contents = paths.iter().map(PathBuf::as_path).zip([&bundle[..], &patch, submodule_patch]);
        let (present, absent): (Vec<_>, Vec<_>) =
            contents.partition(|(path, bytes)| !bytes.is_empty() || path.ends_with(folder::PATCH));
        folder::write_together(&present)?;
        absent.iter().for_each(|(path, _)| _ = std::fs::remove_file(path));
        Ok(files)
    }
}
