//! A run as its events give it. The result, the summary, the report and `--resume` all read this view.

mod markdown;
mod result;
mod spending;
pub mod words;

pub use result::RunResult;
pub use spending::{Spending, Visit};

use std::collections::BTreeMap;
use std::path::Path;

use crate::event::*;
use crate::log::{self, Entry};
use crate::{FORMAT, Failure, Untrusted};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// The log may still grow.
    Running,
    Closed,
    /// The log is not closed, and no process holds it.
    Crashed,
}

/// One fix round.
#[derive(Debug, Clone, PartialEq)]
pub struct Round {
    pub step: Step,
    pub fixer: Fixer,
    pub by_person: bool,
    pub instruction: Option<Untrusted>,
    /// What blocked the head when the round began.
    pub findings: Vec<Finding>,
    pub claim: Option<Claim>,
    /// Absent when the round changed nothing.
    pub commit: Option<Commit>,
    /// Why the commit was taken back.
    pub rolled_back: Option<String>,
}

/// A commit that has been the head.
#[derive(Debug, Clone)]
struct Head {
    revision: Revision,
    files: Vec<FileStat>,
    dropped: Vec<Dropped>,
    claim: Option<Claim>,
}

#[derive(Debug, Clone)]
pub struct Run {
    entries: Vec<Entry>,
    start: RunStart,
    state: State,
    subject: Option<Subject>,
    /// From where the run started to its head, less what was rolled back.
    heads: Vec<Head>,
    first_claim: Option<Claim>,
    claim: Option<Claim>,
    /// The latest result of each gate, by tree.
    gates: BTreeMap<(String, Gate), GateResult>,
    waivers: BTreeMap<(String, Gate), Waiver>,
    rounds: Vec<Round>,
    decision: Option<Decision>,
    failure: Option<Failure>,
    publication: Option<Publication>,
}

impl Run {
    /// Reads as much of the log as is whole. Only the observer says whether it can be believed.
    pub fn open(dir: &Path) -> Result<Self, Failure> {
        let alive = log::is_being_written(dir);
        let contents = log::read(dir)?;
        let mut run = Self::from_entries(contents.entries)?;
        if run.state == State::Running && !alive {
            run.state = State::Crashed;
        }
        Ok(run)
    }

    pub fn from_entries(entries: Vec<Entry>) -> Result<Self, Failure> {
        let Some(Event::RunStarted(start)) = entries.first().map(|entry| &entry.event) else {
            return Err(Failure::input(
                "unreadable_run",
                "the event log does not begin with the start of a run",
            )
            .hint("the run ended before it wrote anything, or its log was altered"));
        };
        if start.format > FORMAT {
            let message = format!("the run is in format {}, and this release reads {FORMAT}", start.format);
            return Err(Failure::input("newer_format", message).hint("use a later release of runner"));
        }
        let mut run = Self {
            entries: Vec::new(),
            start: (**start).clone(),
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
        };
        entries.into_iter().for_each(|entry| run.push(entry));
        Ok(run)
    }

    /// Takes the next entry into the view.
    pub fn push(&mut self, entry: Entry) {
        match &entry.event {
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
                self.gates.insert((result.tree.clone(), result.gate), (**result).clone());
            }
            Event::Waived(waiver) => {
                self.waivers.insert((waiver.tree.clone(), waiver.gate), waiver.clone());
            }
            Event::Decided(decision) => self.decision = Some(decision.clone()),
            Event::Published(publication) => self.publication = Some(publication.clone()),
            Event::Failed(failure) => self.failure = Some(failure.clone()),
            Event::RunClosed { .. } => self.state = State::Closed,
            _ => {}
        }
        self.entries.push(entry);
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

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = &Event> {
        self.entries.iter().map(|entry| &entry.event)
    }

    pub fn start(&self) -> &RunStart {
        &self.start
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// Absent when the run failed before it had the repository.
    pub fn subject(&self) -> Option<&Subject> {
        self.subject.as_ref()
    }

    pub fn head(&self) -> Option<&Revision> {
        self.heads.last().map(|head| &head.revision)
    }

    /// Where the run started, and each commit that it made and kept, oldest first.
    pub fn lineage(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        self.heads.iter().map(|head| &head.revision)
    }

    /// The change from the base to the head.
    pub fn files(&self) -> &[FileStat] {
        self.heads.last().map_or(&[], |head| &head.files)
    }

    /// What changed in a sandbox and was left out of the patch, once for each path.
    pub fn dropped(&self) -> Vec<&Dropped> {
        let all = self.heads.iter().flat_map(|head| &head.dropped);
        all.map(|dropped| (&dropped.path, dropped)).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    /// The latest claim that was not rolled back.
    pub fn claim(&self) -> Option<&Claim> {
        self.claim.as_ref()
    }

    /// The claim that describes the fix itself; later ones describe a fix round. `gate` has none.
    pub fn first_claim(&self) -> Option<&Claim> {
        self.first_claim.as_ref().filter(|_| self.start.job != Job::Gate)
    }

    /// One line that names the work: the fix, else the report, else the job.
    pub fn title(&self) -> Untrusted {
        let titles = [
            self.first_claim().map(|claim| &claim.title),
            self.subject().map(|subject| &subject.report.title),
        ];
        match titles.into_iter().flatten().find(|title| !title.is_empty()) {
            Some(title) => title.one_line(200),
            None => Untrusted::new(format!("runner {}", word(self.start.job))),
        }
    }

    /// The gate's latest result on the head's tree.
    pub fn gate(&self, gate: Gate) -> Option<&GateResult> {
        match self.head() {
            Some(head) => self.gates.get(&(head.tree.clone(), gate)),
            None => self.gates.values().find(|result| result.gate == gate),
        }
    }

    /// The results on the head's tree, in the order that gates run.
    pub fn gates(&self) -> impl Iterator<Item = &GateResult> {
        Gate::ALL.into_iter().filter_map(|gate| self.gate(gate))
    }

    /// What a person waived of a gate on the head's tree, unless the gate has passed there all the same.
    pub fn waiver(&self, gate: Gate) -> Option<&Waiver> {
        let waiver = self.waivers.get(&(self.head()?.tree.clone(), gate));
        waiver.filter(|_| !self.gate(gate).is_some_and(|result| result.passed))
    }

    pub fn waivers(&self) -> impl Iterator<Item = &Waiver> {
        Gate::ALL.into_iter().filter_map(|gate| self.waiver(gate))
    }

    /// The decision's findings; for a run that never came to one, what the head's gates left standing.
    pub fn open_findings(&self) -> Vec<Finding> {
        if let Some(decision) = &self.decision {
            return decision.findings.clone();
        }
        let standing = self.gates().filter(|result| self.waiver(result.gate).is_none());
        standing.flat_map(|result| result.findings.clone()).collect()
    }

    pub fn rounds(&self) -> &[Round] {
        &self.rounds
    }

    /// The rounds that a model made, those that a person granted included.
    pub fn fix_rounds(&self) -> AutoFix {
        self.count_rounds(|round| round.fixer == Fixer::Model)
    }

    /// The rounds that count against `[auto_fix]`.
    pub fn charged_rounds(&self) -> AutoFix {
        self.count_rounds(|round| round.fixer == Fixer::Model && !round.by_person)
    }

    fn count_rounds(&self, counts: impl Fn(&Round) -> bool) -> AutoFix {
        let mut total = AutoFix::NONE;
        self.rounds.iter().filter(|round| counts(round)).for_each(|round| *total.of_mut(round.step) += 1);
        total
    }

    /// The `[auto_fix]` budgets in force.
    pub fn auto_fix(&self) -> AutoFix {
        self.subject().and_then(|subject| subject.auto_fix).unwrap_or(self.start.auto_fix)
    }

    /// The verdict on the head, unless work went on after it. It stands when publishing then fails.
    pub fn decision(&self) -> Option<&Decision> {
        self.decision.as_ref()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// What the run itself published.
    pub fn publication(&self) -> Option<&Publication> {
        self.publication.as_ref()
    }

    pub fn triage(&self) -> Option<(Verdict, &Untrusted)> {
        self.events().find_map(|event| match event {
            Event::TriageDecided { verdict, reason } => Some((*verdict, reason)),
            _ => None,
        })
    }

    /// The commands that were last in force.
    pub fn commands(&self) -> &[CommandChoice] {
        let latest = self.events().rev().find_map(|event| match event {
            Event::CommandsChosen { choices } => Some(choices.as_slice()),
            _ => None,
        });
        latest.unwrap_or_default()
    }

    /// Each different isolation that a sandbox obtained.
    pub fn isolations(&self) -> Vec<&Isolation> {
        let mut seen = Vec::new();
        for event in self.events() {
            if let Event::SandboxStarted { isolation, .. } = event
                && !seen.contains(&isolation)
            {
                seen.push(isolation);
            }
        }
        seen
    }

    /// Each model that held a conversation, a fallback included.
    pub fn models_used(&self) -> Vec<&str> {
        let mut seen = Vec::new();
        for event in self.events() {
            if let Event::ConversationStarted { model, .. } = event
                && !seen.contains(&model.as_str())
            {
                seen.push(model.as_str());
            }
        }
        seen
    }

    /// What the sandboxes refused, and how often.
    pub fn refusals(&self) -> BTreeMap<&Refusal, usize> {
        let mut counts = BTreeMap::new();
        for event in self.events() {
            if let Event::CommandFinished(end) = event {
                end.refusals.iter().for_each(|refusal| *counts.entry(refusal).or_default() += 1);
            }
        }
        counts
    }
}
