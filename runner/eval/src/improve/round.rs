//! One round: a proposal, its vetting, its trial, and a commit or a memory.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use runner_record::event::{Revision, word};
use runner_record::{CommitId, Failure, TreeId, Untrusted, folder};
use runner_sandbox::ChangeSet;
use serde::Serialize;

use super::candidate::Candidate;
use super::judge::{TOO_SMALL, judge};
use super::memory::Memory;
use super::trace::Trace;
use super::trial::Score;
use super::{Improve, Objection, Proposal, Trial, planted};

/// What one round leaves for the next.
pub(super) struct Standing {
    pub head: Revision,
    pub incumbent: Candidate,
    pub scores: Vec<Score>,
    /// Failed runs that came from elsewhere.
    pub given: Vec<Trace>,
    /// The cases whose runs the proposer has read.
    pub shown: BTreeSet<Untrusted>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Accepted,
    Rejected,
    /// It was not tried.
    Proposed,
    /// The trial could show neither a gain nor a fault.
    Inconclusive,
    NoChange,
}

#[derive(Debug, Serialize)]
pub struct Round {
    pub number: u32,
    pub verdict: Verdict,
    /// Why it was not accepted.
    pub objections: Vec<Objection>,
    pub proposal: Proposal,
    pub patch: Untrusted,
    pub trial: Option<Trial>,
    pub commit: Option<CommitId>,
}

impl Improve<'_> {
    pub(super) async fn round(
        &self,
        number: u32,
        traces: &[Trace],
        standing: &mut Standing,
        memory: &mut Memory,
    ) -> Result<Round, Failure> {
        let (dir, base) = (self.out.join(format!("round-{number}")), standing.head.tree.clone());
        self.say(format!(
            "Round {number}: reading {}.",
            runner_record::run::words::count(traces.len(), "failed run")
        ));
        let (proposal, changes) = self.propose(&base, traces, memory, &dir.join("proposal")).await?;
        let tree = self.repo.tree_with(&base, &changes).await?;
        let patch = self.repo.patch(&base, &tree).await?;
        folder::write(&dir.join("change.patch"), &patch)?;
        let (patch, objections) = (Untrusted::from_bytes(&patch), Vec::new());
        let mut round = Round {
            number,
            verdict: Verdict::NoChange,
            objections,
            proposal,
            patch,
            trial: None,
            commit: None,
        };
        if tree == base {
            return Ok(round);
        }
        let vetted = self.vet(&base, &changes, round.patch.as_data(), traces).await?;
        (round.verdict, round.objections) = match vetted.or_else(|| memory.objection(round.patch.as_data())) {
            Some(objection) => (Verdict::Rejected, vec![objection]),
            None => self.decide(&mut round, &tree, standing, &dir).await?,
        };
        if round.verdict == Verdict::Rejected && !self.dry_run {
            memory.remember(&round.proposal.title, round.patch.as_data(), &round.objections)?;
        }
        Ok(round)
    }

    async fn vet(
        &self,
        base: &TreeId,
        changes: &ChangeSet,
        patch: &str,
        traces: &[Trace],
    ) -> Result<Option<Objection>, Failure> {
        if let Some(objection) = self.scope.vet(self.repo, base, changes).await? {
            return Ok(Some(objection));
        }
        let paths: Vec<_> = changes.0.keys().map(|path| path.lossy()).collect();
        let known =
            self.repo.read_many(base, &paths).await?.into_iter().flatten().collect::<Vec<_>>().join(&b'\n');
        let foreign = traces.iter().flat_map(Trace::foreign_text);
        Ok(planted::check(patch, &paths, &String::from_utf8_lossy(&known), foreign))
    }

    async fn decide(
        &self,
        round: &mut Round,
        tree: &TreeId,
        standing: &mut Standing,
        dir: &Path,
    ) -> Result<(Verdict, Vec<Objection>), Failure> {
        let only = |verdict, code, detail: &str| Ok((verdict, vec![Objection::new(code, detail)]));
        let (shown, unseen) = self.split(standing);
        if self.dry_run {
            return only(Verdict::Proposed, "dry_run", "this is a dry run");
        } else if shown.is_empty() {
            return only(
                Verdict::Proposed,
                "no_gradable_case",
                "no failing case can be graded; --cases gives some",
            );
        } else if unseen.is_empty() {
            return only(
                Verdict::Proposed,
                "no_held_out_case",
                "no unseen case could show a regression; --held-out gives some",
            );
        }
        let candidate = match self.candidate(tree, &dir.join("candidate")).await? {
            Ok(candidate) => candidate,
            Err(why) => return only(Verdict::Rejected, "broken", why.as_data()),
        };
        let tried = match self.try_out(&candidate, standing, dir).await {
            Err(_) if self.meter.is_spent() => return only(Verdict::Inconclusive, "budget", super::SPENT),
            tried => tried?,
        };
        if !tried.is_whole() {
            return only(
                Verdict::Inconclusive,
                "infrastructure",
                "some attempts failed before they could be graded",
            );
        }
        let (trial, objections) = judge(&tried.training, &tried.held_out, self.bar);
        let message = message(&round.proposal, &trial, self.repeat);
        round.trial = Some(trial);
        if !objections.is_empty() {
            let has_fault = objections.iter().any(|objection| objection.code != TOO_SMALL);
            return Ok((if has_fault { Verdict::Rejected } else { Verdict::Inconclusive }, objections));
        }
        let identity = self.settings.commits.identity(self.repo.identity().await?);
        standing.head = self.repo.commit(&standing.head.commit, tree, &message, &identity).await?;
        round.commit = Some(standing.head.commit.clone());
        (standing.incumbent, standing.scores) = (candidate, tried.scores);
        // Those runs were an older engine's.
        standing.given.clear();
        Ok((Verdict::Accepted, objections))
    }
}

/// A model's words on one line, which can mention nobody and close no issue when they are pushed.
fn inert(text: &Untrusted, max_chars: usize) -> String {
    let text = text.one_line(max_chars).for_terminal();
    regex::regex!(r"(?i)([@#]|\bGH-|://|\[)(\w)").replace_all(&text, "$1 $2").into_owned()
}

fn message(proposal: &Proposal, trial: &Trial, repeat: u32) -> String {
    let mut text = format!(
        "{}\n\nDiagnosis, by a model: {}\n\n",
        inert(&proposal.title, 72),
        inert(&proposal.diagnosis, 2_000)
    );
    for group in proposal.causes.iter().take(10) {
        let events: Vec<_> = group
            .events
            .iter()
            .take(5)
            .map(|it| inert(&Untrusted::new(it.as_data().replace('#', " event ")), 80))
            .collect();
        let _ = writeln!(
            text,
            "- {}: {} (run {})",
            word(group.cause),
            inert(&group.summary, 300),
            events.join(", ")
        );
    }
    let _ = writeln!(text, "\nGraded by hidden checks, in pairs. Attempts at each case: {repeat}.");
    for (name, compared) in [("Failing cases", &trial.training), ("Held-out cases", &trial.held_out)] {
        let (better, worse) = (compared.better.len(), compared.worse.len());
        let _ = writeln!(text, "{name}: {better} better and {worse} worse of {}.", compared.paired);
    }
    let _ = writeln!(text, "In all, {}.\n", trial.overall.verdict());
    for (name, before, after) in trial.overall.figures() {
        let _ = writeln!(text, "    {name}: {before} -> {after}");
    }
    text
}
