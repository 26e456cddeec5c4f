//! The pipeline's transitions, with no effects: [`Machine::next`] says what to do, and
//! [`Machine::apply`] takes what came of it.

use std::collections::{BTreeMap, BTreeSet};

use runner_record::event::{AutoFix, Gate, RoundKind, TriageVerdict};
use runner_record::{TreeId, Untrusted};

/// What gates judge. Results belong to one candidate, so any edit voids them all.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    pub tree: TreeId,
    /// Identifies the reproduction, which review and the proof judge along with the tree.
    pub proof: String,
}

#[derive(Debug, Clone)]
pub struct Rules {
    pub gates: Vec<Gate>,
    pub skipped: Vec<Gate>,
    pub budget: AutoFix,
    pub base_tree: TreeId,
    pub has_model: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Triage,
    Implement,
    Check(Gate),
    Skip(Gate),
    Format,
    Fix(Round),
    /// Undo the last round.
    RollBack,
    Ask {
        gate: Gate,
        pause: Pause,
        may_fix: bool,
    },
    End(Ending),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Round {
    pub step: RoundKind,
    /// The local gate that failed. CI and a parent run bring findings of their own.
    pub gate: Option<Gate>,
    pub by_person: bool,
    pub instruction: Option<Untrusted>,
}

/// Why automation has stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    Judgment,
    BudgetSpent,
    AutomationOff,
    NoModel,
    NoProgress,
    NotMechanical,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Verified,
    Accepted,
    NotABug(TriageVerdict),
    NothingChanged,
    Unsettled { gate: Gate, pause: Pause },
    CiRed(Pause),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    Triaged(TriageVerdict),
    Edited(Candidate),
    /// The fixer says that the cause is not mechanical.
    Declined,
    Checked(Check),
    /// A skip or a rollback has been recorded.
    Done,
    Answered(Answer),
    CiFailed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    Passed,
    /// `problems` is a count that two trees can be compared by, where there is one.
    Mechanical {
        problems: Option<usize>,
    },
    Judgment,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Fix(Option<Untrusted>),
    Accept,
    Skip,
    /// Also the answer when there is nobody to ask.
    Quit,
}

#[derive(Debug, Clone, Default)]
struct Standing {
    checks: BTreeMap<Gate, Check>,
    waived: BTreeSet<Gate>,
    stalled: BTreeMap<Gate, Pause>,
    formatted: bool,
}

#[derive(Debug, Clone)]
pub struct Machine {
    rules: Rules,
    spent: AutoFix,
    head: Candidate,
    /// The head before the last round, while that round may still be undone.
    before_round: Option<Candidate>,
    seen: BTreeMap<Candidate, Standing>,
    /// An action that comes before the gates.
    due: Option<Action>,
}

impl Machine {
    pub fn new(rules: Rules, head: Candidate, spent: AutoFix) -> Self {
        let seen = BTreeMap::from([(head.clone(), Standing::default())]);
        Self { rules, spent, head, before_round: None, seen, due: None }
    }

    /// Without this, the gates start on the head at once.
    pub fn open_with(&mut self, action: Action) {
        self.due = Some(action);
    }

    /// On the head.
    pub fn waived(&self) -> &BTreeSet<Gate> {
        &self.seen[&self.head].waived
    }

    pub fn head(&self) -> &Candidate {
        &self.head
    }

    pub fn next(&self) -> Action {
        if let Some(action) = &self.due {
            return action.clone();
        }
        if self.head.tree == self.rules.base_tree {
            return Action::End(Ending::NothingChanged);
        }
        let standing = &self.seen[&self.head];
        for &gate in self.rules.gates.iter().filter(|gate| !standing.waived.contains(gate)) {
            match standing.checks.get(&gate) {
                None if self.rules.skipped.contains(&gate) => return Action::Skip(gate),
                None => return Action::Check(gate),
                Some(Check::Passed) => {}
                Some(&failed) => return self.after_failure(gate, failed, standing),
            }
        }
        Action::End(if standing.waived.is_empty() { Ending::Verified } else { Ending::Accepted })
    }

    /// An input that does not answer the current action changes nothing.
    pub fn apply(&mut self, input: Input) {
        self.due = match (self.next(), input) {
            (Action::Triage, Input::Triaged(TriageVerdict::Bug)) => Some(Action::Implement),
            (Action::Triage, Input::Triaged(verdict)) => Some(Action::End(Ending::NotABug(verdict))),
            (Action::Implement, Input::Edited(candidate)) => {
                self.seen.insert(candidate.clone(), Standing::default());
                self.head = candidate;
                None
            }
            (Action::Check(gate), Input::Checked(check)) => {
                self.standing().checks.insert(gate, check);
                self.made_worse(gate, check).then_some(Action::RollBack)
            }
            (Action::Skip(gate), Input::Done)
            | (Action::Ask { gate, .. }, Input::Answered(Answer::Accept | Answer::Skip)) => {
                self.standing().waived.insert(gate);
                None
            }
            (Action::Format, Input::Edited(candidate)) => {
                self.standing().formatted = true;
                self.advance(candidate);
                self.standing().formatted = true;
                None
            }
            (Action::Fix(round), Input::Edited(candidate)) => {
                self.charge(&round);
                // CI saw the tree, and a new reproduction cannot change what it saw.
                let is_idle = round.step == RoundKind::Ci && candidate.tree == self.head.tree;
                let moved = !is_idle && self.advance(candidate);
                if round.gate.is_none_or(|gate| gate == Gate::Review) {
                    // Going back would hide what CI, review or the person asked for behind the old passes.
                    self.before_round = None;
                }
                if moved { None } else { self.stall(&round, Pause::NoProgress) }
            }
            (Action::Fix(round), Input::Declined) => {
                self.charge(&round);
                self.stall(&round, Pause::NotMechanical)
            }
            (Action::RollBack, Input::Done) => {
                if let Some(earlier) = self.before_round.take() {
                    self.head = earlier;
                }
                None
            }
            (Action::Ask { gate, may_fix: true, .. }, Input::Answered(Answer::Fix(instruction))) => {
                Some(Action::Fix(Round {
                    step: step_of(gate),
                    gate: Some(gate),
                    by_person: true,
                    instruction,
                }))
            }
            (Action::Ask { gate, pause, .. }, Input::Answered(Answer::Quit)) => {
                Some(Action::End(Ending::Unsettled { gate, pause }))
            }
            (Action::End(Ending::Verified | Ending::Accepted), Input::CiFailed) => Some(self.ci_round()),
            _ => return,
        };
    }

    /// A repair of CI, if the budget has room for one.
    pub fn ci_round(&self) -> Action {
        match self.out_of_rounds(RoundKind::Ci) {
            Some(pause) => Action::End(Ending::CiRed(pause)),
            None => {
                Action::Fix(Round { step: RoundKind::Ci, gate: None, by_person: false, instruction: None })
            }
        }
    }

    fn after_failure(&self, gate: Gate, check: Check, standing: &Standing) -> Action {
        let step = step_of(gate);
        let automatic = self.rules.budget.of(step) > 0;
        let ask = |pause| Action::Ask { gate, pause, may_fix: automatic && self.rules.has_model };
        if check == Check::Judgment {
            return ask(Pause::Judgment);
        }
        if gate == Gate::Lint && automatic && !standing.formatted {
            return Action::Format;
        }
        match standing.stalled.get(&gate).copied().or(self.out_of_rounds(step)) {
            Some(pause) => ask(pause),
            None => Action::Fix(Round { step, gate: Some(gate), by_person: false, instruction: None }),
        }
    }

    fn out_of_rounds(&self, step: RoundKind) -> Option<Pause> {
        let allowed = self.rules.budget.of(step);
        if allowed == 0 {
            return Some(Pause::AutomationOff);
        } else if !self.rules.has_model {
            return Some(Pause::NoModel);
        }
        (self.spent.of(step) >= allowed).then_some(Pause::BudgetSpent)
    }

    fn charge(&mut self, round: &Round) {
        if !round.by_person {
            *self.spent.of_mut(round.step) += 1;
        }
    }

    /// Moves the head, unless the round changed nothing or came back to an earlier tree.
    fn advance(&mut self, candidate: Candidate) -> bool {
        let revisits = candidate.tree != self.head.tree
            && (candidate.tree == self.rules.base_tree
                || self.seen.keys().any(|old| old.tree == candidate.tree));
        if revisits || self.seen.contains_key(&candidate) {
            return false;
        }
        self.seen.insert(candidate.clone(), Standing::default());
        self.before_round = Some(std::mem::replace(&mut self.head, candidate));
        true
    }

    fn stall(&mut self, round: &Round, pause: Pause) -> Option<Action> {
        match round.gate {
            Some(gate) => {
                self.standing().stalled.insert(gate, pause);
                None
            }
            // No local gate can see what CI saw, so passing them again would settle nothing.
            None if round.step == RoundKind::Ci => Some(Action::End(Ending::CiRed(pause))),
            None => None,
        }
    }

    /// Whether the last round broke behaviour that worked, or left more problems than it found. Review
    /// and the guardrails are never grounds: what they find must be mended or shown to a person.
    fn made_worse(&self, gate: Gate, now: Check) -> bool {
        let Some(earlier) = self.before_round.as_ref().filter(|earlier| earlier.tree != self.head.tree)
        else {
            return false;
        };
        let earlier = &self.seen[earlier];
        match (gate, earlier.checks.get(&gate), now) {
            _ if earlier.waived.contains(&gate) => false,
            (Gate::Proof | Gate::Test, Some(Check::Passed), Check::Mechanical { .. }) => true,
            (
                Gate::Test | Gate::Lint,
                Some(&Check::Mechanical { problems: Some(before) }),
                Check::Mechanical { problems: Some(after) },
            ) => after > before,
            _ => false,
        }
    }

    fn standing(&mut self) -> &mut Standing {
        self.seen.entry(self.head.clone()).or_default()
    }
}

/// The budget that pays for mending a gate.
pub fn step_of(gate: Gate) -> RoundKind {
    match gate {
        Gate::Guardrails | Gate::Review => RoundKind::Review,
        Gate::Proof | Gate::Test => RoundKind::Test,
        Gate::Lint => RoundKind::Lint,
    }
}

#[cfg(test)]
mod tests;
