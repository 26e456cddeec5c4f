//! How each event changes the view.

use std::collections::BTreeMap;

use super::{Head, Judged, Round, Run, State};
use crate::event::*;
use crate::log::Entry;

impl Run {
    pub(super) fn blank(start: &RunStart) -> Self {
        Self {
            entries: Vec::new(),
            start: start.clone(),
            state: State::Running,
            subject: None,
            heads: Vec::new(),
            first_claim: None,
            claim: None,
            gates: BTreeMap::new(),
            waivers: BTreeMap::new(),
            rounds: Vec::new(),
            decision: None,
            failure: None,
            publication: None,
        }
    }

    /// Takes the next entry into the view.
    pub fn push(&mut self, entry: Entry) {
        self.take(&entry.event);
        self.entries.push(entry);
    }

    /// Shows `visit` each entry, with the state of the run just before it. That state keeps no entries.
    pub(crate) fn replay<E>(&self, mut visit: impl FnMut(&Run, &Entry) -> Result<(), E>) -> Result<(), E> {
        let mut before = Self::blank(&self.start);
        for entry in &self.entries {
            visit(&before, entry)?;
            before.take(&entry.event);
        }
        Ok(())
    }

    pub(super) fn judged(&self, gate: Gate, tree: &str) -> Judged {
        (gate, tree.to_owned(), self.claim.as_ref().and_then(|claim| claim.repro_command.clone()))
    }

    fn take(&mut self, event: &Event) {
        match event {
            Event::SubjectRead(subject) => {
                let (revision, files) = (subject.start.clone(), subject.files.clone());
                self.heads = vec![Head { revision, files, dropped: Vec::new(), claim: None }];
                self.subject = Some((**subject).clone());
            }
            Event::FixRoundStarted { step, fixer, by_person, instruction } => {
                self.decision = None;
                if let Some(head) = self.heads.last_mut() {
                    head.claim = self.claim.clone();
                }
                self.rounds.push(Round {
                    step: *step,
                    fixer: *fixer,
                    by_person: *by_person,
                    instruction: instruction.clone(),
                    findings: self.open_findings().into_iter().filter(Finding::blocks).collect(),
                    claim: None,
                    commit: None,
                    rolled_back: None,
                });
            }
            Event::FixSubmitted(claim) => self.take_claim(claim),
            Event::Committed(commit) => self.take_commit(commit),
            Event::RolledBack { commit, reason, .. } => self.roll_back(commit, reason),
            Event::GateChecked(result) => {
                let judged = self.judged(result.gate, &result.tree);
                self.waivers.remove(&judged);
                self.gates.insert(judged, (**result).clone());
            }
            Event::Waived(waiver) => {
                self.waivers.insert(self.judged(waiver.gate, &waiver.tree), waiver.clone());
            }
            Event::Decided(decision) => self.decision = Some(decision.clone()),
            Event::Published(publication) => self.publication = Some(publication.clone()),
            Event::Failed(failure) => self.failure = Some(failure.clone()),
            Event::RunClosed { .. } => self.state = State::Closed,
            _ => {}
        }
    }

    fn take_claim(&mut self, claim: &Claim) {
        if let Some(round) = self.rounds.last_mut() {
            round.claim = Some(claim.clone());
        }
        self.first_claim.get_or_insert_with(|| claim.clone());
        self.claim = Some(claim.clone());
    }

    fn take_commit(&mut self, commit: &Commit) {
        self.decision = None;
        if let Some(round) = self.rounds.last_mut() {
            round.commit = Some(commit.clone());
        }
        self.heads.push(Head {
            revision: Revision { commit: commit.commit.clone(), tree: commit.tree.clone() },
            files: commit.files.clone(),
            dropped: commit.dropped.clone(),
            claim: self.claim.clone(),
        });
    }

    fn roll_back(&mut self, commit: &str, reason: &str) {
        let Some(index) = self.heads.iter().rposition(|head| head.revision.commit == commit) else { return };
        self.heads.truncate(index + 1);
        self.claim = self.heads[index].claim.clone();
        self.decision = None;
        if let Some(round) = self.rounds.last_mut() {
            round.rolled_back = Some(reason.to_owned());
        }
    }
}
