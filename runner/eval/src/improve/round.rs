//! One round: a proposal, its vetting, its trial, and a commit or a memory.

use std::fmt::Write;
use std::path::Path;

use runner_engine::git::{Identity, Repo};
use runner_record::event::word;
use runner_record::{Failure, TreeId, Untrusted, folder};
use runner_sandbox::ChangeSet;

use super::candidate::CandidateBuilder;
use super::incumbent::Incumbent;
use super::judge::{TOO_SMALL, judge};
use super::memory::RejectedChanges;
use super::progress::SPENT;
use super::propose::Proposer;
use super::scorer::Scorer;
use super::trace::Trace;
use super::{AcceptanceCriteria, EditScope, ImproveRound, Objection, Proposal, RoundOutcome, Trial, planted};

/// Plays one round after another. The incumbent and the memory are what each leaves for the next.
pub(super) struct Rounds<'a> {
    pub repo: &'a Repo,
    pub scope: &'a EditScope,
    pub proposer: Proposer<'a>,
    pub builder: &'a CandidateBuilder<'a>,
    pub scorer: &'a Scorer<'a>,
    pub bar: AcceptanceCriteria,
    pub dry_run: bool,
    /// Who commits an accepted change.
    pub identity: Identity,
    pub incumbent: Incumbent<'a>,
    pub memory: RejectedChanges,
}

impl Rounds<'_> {
    pub async fn play(&mut self, number: u32, traces: &[Trace], dir: &Path) -> Result<ImproveRound, Failure> {
        let base = self.incumbent.head.tree.clone();
        let (proposal, changes) =
            self.proposer.propose(&base, traces, &self.memory, &dir.join("proposal")).await?;
        let tree = self.repo.tree_with(&base, &changes).await?;
        let patch = self.repo.patch(&base, &tree).await?;
        folder::write(&dir.join("change.patch"), &patch)?;
        let (patch, objections) = (Untrusted::from_bytes(&patch), Vec::new());
        let mut round = ImproveRound {
            number,
            verdict: RoundOutcome::NoChange,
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
        (round.verdict, round.objections) =
            match vetted.or_else(|| self.memory.objection(round.patch.as_data())) {
                Some(objection) => (RoundOutcome::Rejected, vec![objection]),
                None => self.decide(&mut round, &tree, dir).await?,
            };
        if round.verdict == RoundOutcome::Rejected && !self.dry_run {
            self.memory.remember(&round.proposal.title, round.patch.as_data(), &round.objections)?;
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
        &mut self,
        round: &mut ImproveRound,
        tree: &TreeId,
        dir: &Path,
    ) -> Result<(RoundOutcome, Vec<Objection>), Failure> {
        let only = |verdict, code, detail: &str| Ok((verdict, vec![Objection::new(code, detail)]));
        let (shown, unseen) = self.incumbent.shown_and_unseen();
        if self.dry_run {
            return only(RoundOutcome::Proposed, "dry_run", "this is a dry run");
        } else if shown.is_empty() {
            return only(
                RoundOutcome::Proposed,
                "no_gradable_case",
                "no failing case can be graded; --cases gives some",
            );
        } else if unseen.is_empty() {
            return only(
                RoundOutcome::Proposed,
                "no_held_out_case",
                "no unseen case could show a regression; --held-out gives some",
            );
        }
        let candidate = match self.builder.candidate(tree, &dir.join("candidate")).await? {
            Ok(candidate) => candidate,
            Err(why) => return only(RoundOutcome::Rejected, "broken", why.as_data()),
        };
        let tried = match self.incumbent.try_against(&candidate, self.scorer, dir).await {
            Err(_) if self.scorer.total_budget.is_spent() => {
                return only(RoundOutcome::Inconclusive, "budget", SPENT);
            }
            tried => tried?,
        };
        if !tried.is_whole() {
            return only(
                RoundOutcome::Inconclusive,
                "infrastructure",
                "some attempts failed before they could be graded",
            );
        }
        let (trial, objections) = judge(&tried.training, &tried.held_out, self.bar);
        let message = message(&round.proposal, &trial, self.scorer.repeat);
        round.trial = Some(trial);
        if !objections.is_empty() {
            let has_fault = objections.iter().any(|objection| objection.code != TOO_SMALL);
            return Ok((
                if has_fault { RoundOutcome::Rejected } else { RoundOutcome::Inconclusive },
                objections,
            ));
        }
        let head = self.repo.commit(&self.incumbent.head.commit, tree, &message, &self.identity).await?;
        round.commit = Some(head.commit.clone());
        self.incumbent.replace(head, candidate, tried.scores);
        Ok((RoundOutcome::Accepted, objections))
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
