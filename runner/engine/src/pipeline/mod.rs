//! From a report or a branch to a decision: carries out what the [`machine`] asks for.

mod briefs;
mod checkpoints;
mod editing;
pub(crate) mod gates;
mod halt;
pub(crate) mod history;
mod machine;
mod person;
mod reading;
mod set_up;
mod site;
mod submissions;
mod verdicts;

pub use halt::{Halt, in_time, unless_interrupted};
pub use machine::Answer;
pub use person::{Person, Question};
pub use set_up::{Suite, set_up};
pub use site::Site;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use runner_policy::Policy;
use runner_record::event::{
    AutoFix, BugReport, Claim, Decision, Event, Finding, Gate, GateResult, Phase, RoundKind, RunKind, Waiver,
    WaiverKind, word,
};
use runner_record::log::Log;
use runner_record::{Failure, TreeId, Untrusted};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::agent::Agent;
use crate::guidelines::Guidelines;
use crate::prompts::Prompts;
use gates::{Checks, Judged};
use history::History;
use machine::{Action, Candidate, Input, Machine, Round, Rules};

/// What stays the same for a whole run.
pub struct Context {
    pub job: RunKind,
    pub site: Site,
    pub report: BugReport,
    pub guidelines: Guidelines,
    /// The operator's own words, for a resumed run.
    pub hint: Option<Untrusted>,
    pub agent: Agent,
    pub has_model: bool,
    pub auto_fix: AutoFix,
    pub skipped: Vec<Gate>,
    pub prompts: Prompts,
    pub policy: Arc<Policy>,
    pub person: Option<Arc<dyn Person>>,
    pub interruption: CancellationToken,
    pub log: Log,
}

/// Where the pipeline starts.
pub enum Opening {
    Triage,
    /// A parent run found a bug, and stopped before it handed in a fix.
    Implement {
        triage: Untrusted,
    },
    Gates,
    /// A person resumed a run that had these findings.
    Mend(Vec<Finding>),
    /// The part of a red CI job's log that matters.
    RepairCi(Untrusted),
}

pub struct Pipeline {
    context: Context,
    checks: Arc<Checks>,
    machine: Machine,
    history: History,
    claim: Option<Claim>,
    claim_before_round: Option<Claim>,
    results: BTreeMap<(Candidate, Gate), GateResult>,
    /// What CI, a parent run or an earlier review found in the head's tree, until a round changes it.
    outside_findings: Vec<Finding>,
    /// The fixer's word that those are a person's to judge.
    declined: Option<Finding>,
    /// What each fix round tried, and what came of it.
    attempts: Vec<String>,
    /// The model's latest explanation: triage's reason, or why it changed nothing.
    said: Untrusted,
    phase: Option<Phase>,
    base_checks: JoinSet<()>,
}

impl Pipeline {
    pub fn new(
        context: Context,
        checks: Checks,
        history: History,
        claim: Option<Claim>,
        opening: Opening,
    ) -> Self {
        let rules = Rules {
            gates: context.job.gates().to_vec(),
            skipped: context.skipped.clone(),
            budget: context.auto_fix,
            base_tree: history.base().tree.clone(),
            has_model: context.has_model,
        };
        let head = candidate(&history.head().tree, claim.as_ref());
        // CI repair may span several runs, and one budget bounds them all.
        let spent = AutoFix { ci: history.rounds_for(RoundKind::Ci), ..AutoFix::NONE };
        let mut machine = Machine::new(rules, head, spent);
        let (mut said, mut outside_findings) = Default::default();
        match opening {
            Opening::Gates => {}
            Opening::Triage => machine.open_with(Action::Triage),
            Opening::Implement { triage } => {
                machine.open_with(Action::Implement);
                said = triage;
            }
            Opening::Mend(findings) => {
                let step =
                    findings.first().map_or(RoundKind::Review, |finding| machine::step_of(finding.gate));
                machine.open_with(Action::Fix(Round {
                    step,
                    gate: None,
                    by_person: true,
                    instruction: context.hint.clone(),
                }));
                outside_findings = findings;
            }
            Opening::RepairCi(log) => {
                machine.open_with(machine.ci_round());
                outside_findings = vec![ci_finding(&log)];
            }
        }
        Self {
            context,
            checks: Arc::new(checks),
            machine,
            history,
            claim,
            claim_before_round: None,
            results: BTreeMap::new(),
            outside_findings,
            declined: None,
            attempts: Vec::new(),
            said,
            phase: None,
            base_checks: JoinSet::new(),
        }
    }

    /// Works until there is a decision, and logs it. Whatever stops it, the work so far is saved.
    pub async fn decide(&mut self) -> Result<Decision, Failure> {
        let decision = loop {
            let action = self.machine.next();
            if let Action::End(ending) = action {
                let mut findings = self.open_findings();
                if matches!(ending, machine::Ending::CiRed(_)) {
                    findings.extend(self.outside_findings.drain(..).chain(self.declined.take()));
                }
                let mut decision = verdicts::decision(ending, findings, self.machine.waived(), &self.said);
                if let machine::Ending::Unsettled { gate: Gate::Proof | Gate::Test, .. } = ending
                    && let Some(remedy) =
                        self.checks.workspace.setup().remedy(&self.history.head().tree).await
                {
                    let reason =
                        format!("{}; set-up fell short: {}", decision.reason.as_data(), remedy.cause);
                    (decision.reason, decision.hint) = (Untrusted::new(reason), Some(remedy.hint));
                }
                break decision;
            }
            if let Err(halt) = self.perform(action).await {
                self.history.keep_checkpoint();
                self.base_checks.shutdown().await;
                break halt.decision([self.open_findings(), self.outside_findings.clone()].concat())?;
            }
        };
        // Nothing may write to the log after the decision.
        self.base_checks.shutdown().await;
        self.context.log.append(Event::Decided(decision.clone()));
        Ok(decision)
    }

    /// Takes a passed run up again, because its CI is red.
    pub async fn repair_ci(
        &mut self,
        log_excerpt: &Untrusted,
        waited: std::time::Duration,
    ) -> Result<Decision, Failure> {
        self.context.agent.budget.exclude_wait(waited);
        self.outside_findings = vec![ci_finding(log_excerpt)];
        self.phase = None;
        self.machine.apply(Input::CiFailed);
        self.decide().await
    }

    async fn perform(&mut self, action: Action) -> Result<(), Halt> {
        self.context.log.check()?;
        match action {
            Action::Implement => self.follow_words(&self.said.clone()).await?,
            Action::Check(Gate::Proof | Gate::Test | Gate::Lint) => self.follow_change().await?,
            _ => {}
        }
        self.start_base_checks();
        let input = match action {
            Action::Triage => self.triage().await?,
            Action::Check(gate) => self.check(gate).await?,
            Action::Skip(gate) => {
                self.enter(phase_of(gate));
                self.waive(gate, WaiverKind::Skip);
                Input::Done
            }
            Action::Ask { gate, pause, may_fix } => {
                self.ask(gate, verdicts::why(gate, pause), may_fix).await?
            }
            Action::RollBack => self.roll_back().await?,
            Action::Implement => return self.implement().await,
            Action::Format => return self.format().await,
            Action::Fix(round) => return self.fix(&round).await,
            Action::End(_) => return Ok(()),
        };
        self.machine.apply(input);
        Ok(())
    }

    async fn check(&mut self, gate: Gate) -> Result<Input, Halt> {
        self.enter(phase_of(gate));
        let (checks, history, claim) = (&self.checks, &self.history, self.claim.as_ref());
        let tree = &history.head().tree;
        let judged: Judged = match gate {
            Gate::Guardrails => {
                gates::guard(&checks.repo, history, self.context.job, claim, &self.context.policy).await?
            }
            Gate::Review => self.review().await?,
            Gate::Proof => self.in_time(checks.proof(tree, claim)).await?,
            Gate::Test | Gate::Lint => {
                let after_rounds = !history.fix_stretches().is_empty();
                self.in_time(checks.check(gate, tree, claim, after_rounds)).await?
            }
        };
        let check = judged.check();
        if gate == Gate::Review && judged.result.passed {
            self.outside_findings.retain(|finding| finding.gate != Gate::Review);
        }
        if let (Some(attempt), false) = (self.attempts.last_mut(), judged.result.passed) {
            *attempt +=
                &format!("\nAfter it:\n{}", briefs::listed(&judged.result.findings).clipped(2_000).as_data());
        }
        self.context.log.append(Event::GateChecked(Box::new(judged.result.clone())));
        self.results.insert((self.machine.head().clone(), gate), judged.result);
        Ok(Input::Checked(check))
    }

    async fn ask(&mut self, gate: Gate, why: String, may_fix: bool) -> Result<Input, Halt> {
        let Some(person) = &self.context.person else { return Ok(Input::Answered(Answer::Quit)) };
        let output =
            self.result(gate).and_then(|result| result.after.as_ref()).map(|seen| seen.output.clone());
        let question =
            Question { why, output, findings: self.findings(gate), diff: self.diff().await?, may_fix };
        let asked = Instant::now();
        let answering = async { Ok::<_, Failure>(person.decide(&question).await) };
        let answer = unless_interrupted(&self.context.interruption, answering).await?;
        self.context.agent.budget.exclude_wait(asked.elapsed());
        match answer {
            Answer::Accept => self.waive(gate, WaiverKind::Accept),
            Answer::Skip => self.waive(gate, WaiverKind::Skip),
            Answer::Fix(_) | Answer::Quit => {}
        }
        Ok(Input::Answered(answer))
    }

    fn waive(&self, gate: Gate, kind: WaiverKind) {
        let findings = self.findings(gate).into_iter().filter(Finding::blocks).collect();
        self.context.log.append(Event::Waived(Waiver {
            gate,
            tree: self.history.head().tree.clone(),
            kind,
            findings,
        }));
    }

    async fn roll_back(&mut self) -> Result<Input, Failure> {
        let failed = self.open_findings().into_iter().find(Finding::blocks).map(|finding| word(finding.gate));
        self.history
            .roll_back(&format!("the round left the {} gate worse off", failed.unwrap_or_default()))
            .await?;
        self.claim = self.claim_before_round.take();
        if let Some(attempt) = self.attempts.last_mut() {
            *attempt += "\nThat was worse, so it was rolled back.";
        }
        Ok(Input::Done)
    }

    fn result(&self, gate: Gate) -> Option<&GateResult> {
        self.results.get(&(self.machine.head().clone(), gate))
    }

    fn findings(&self, gate: Gate) -> Vec<Finding> {
        self.result(gate).map(|result| result.findings.clone()).unwrap_or_default()
    }

    /// All that the gates said of the head, less the blockers that a person waived.
    fn open_findings(&self) -> Vec<Finding> {
        let of_head = self.results.iter().filter(|((candidate, _), _)| candidate == self.machine.head());
        let findings = of_head.flat_map(|(_, result)| result.findings.iter().cloned());
        findings
            .filter(|finding| !(finding.blocks() && self.machine.waived().contains(&finding.gate)))
            .collect()
    }

    async fn diff(&self) -> Result<Untrusted, Failure> {
        self.checks.repo.readable_patch(&self.history.base().tree, &self.history.head().tree).await
    }

    fn enter(&mut self, phase: Phase) {
        if self.phase.replace(phase) != Some(phase) {
            self.context.log.append(Event::PhaseStarted { phase });
        }
    }

    /// Bounds work that is no conversation; the agent bounds those itself.
    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Halt> {
        in_time(&self.context.agent, &self.context.interruption, work).await
    }

    /// The base's checks can run while the model thinks, if there is a core to spare.
    fn start_base_checks(&mut self) {
        let spare_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
        if self.base_checks.is_empty() && spare_core {
            let checks = self.checks.clone();
            self.base_checks.spawn(async move { checks.warm_up().await });
        }
    }
}

fn phase_of(gate: Gate) -> Phase {
    if gate <= Gate::Review { Phase::Review } else { Phase::Validate }
}

fn candidate(tree: &TreeId, claim: Option<&Claim>) -> Candidate {
    let proof = claim.map(|claim| (&claim.repro_command, &claim.test_files, &claim.test_patch));
    Candidate { tree: tree.clone(), proof: serde_json::json!(proof).to_string() }
}

pub(crate) fn ci_finding(log_excerpt: &Untrusted) -> Finding {
    Finding::mechanical(Gate::Test, format!("the pull request's CI failed:\n{}", log_excerpt.as_data()))
}
