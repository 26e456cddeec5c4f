//! The observer: rebuilds a run from its folder, and believes nothing that the engine says of it.

mod calls;
mod checks;
mod endings;
mod gates;
mod git;
mod order;
mod patch;
mod policy;
mod proof;
mod sealed;
mod tree;
mod verdict;

pub use verdict::{ObserverRule, RuleResult, RuleResults, RuleStatus};

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runner_policy::Policy;

use crate::attestation::PublicKey;
use crate::event::{Event, VerdictRules};
use crate::log::{self, LogEntry};
use crate::run::words;
use crate::{Failure, ReasonCode, Run, folder};

#[derive(Debug, Clone)]
pub struct Options {
    /// What a gate may pass with. Runs of format 1 are judged without them.
    pub rules: VerdictRules,
    /// A repository, bare or not, that holds the base's objects.
    pub repo: Option<PathBuf>,
    /// The reader's own policy, which must hold as well as the recorded one.
    pub policy: Option<Arc<Policy>>,
    /// The key that must have signed the attestation.
    pub key: Option<PublicKey>,
    /// False while the run is still going, when only the log, the patch and the bundle exist.
    pub closed: bool,
    /// Only `PATH` is used, to find git.
    pub env: BTreeMap<String, String>,
}

impl Options {
    /// For a sealed folder, and a reader who has nothing else.
    pub fn new(rules: VerdictRules) -> Self {
        Self { rules, repo: None, policy: None, key: None, closed: true, env: BTreeMap::new() }
    }
}

/// Why a check does not pass.
#[derive(Debug, Clone)]
enum Doubt {
    Fail(String),
    Unknown(String),
}

/// What a check found when it passes.
type Checked = Result<String, Doubt>;

fn fail<T>(why: impl Into<String>) -> Result<T, Doubt> {
    Err(Doubt::Fail(why.into()))
}

fn ensure(holds: bool, otherwise: impl Into<String>) -> Result<(), Doubt> {
    if holds { Ok(()) } else { fail(otherwise) }
}

/// Holds each entry against a rule, and names the line of the first that breaks it.
fn each_entry(run: &Run, mut rule: impl FnMut(&Run, &Event) -> Result<(), Doubt>) -> Result<(), Doubt> {
    run.replay(|before, entry: &LogEntry| match rule(before, &entry.event) {
        Err(Doubt::Fail(why)) => fail(format!("{}, line {}: {why}", folder::EVENTS, entry.seq + 1)),
        other => other,
    })
}

/// Whether the run holds its head to be fit for publishing.
fn claims_a_pass(run: &Run) -> bool {
    run.decision().is_some_and(|decision| decision.outcome.passed())
}

impl RuleResults {
    fn note(&mut self, check: ObserverRule, checked: Checked) {
        self.set(match checked {
            Ok(detail) => RuleResult::new(check, RuleStatus::Pass, detail),
            Err(Doubt::Fail(why)) => RuleResult::new(check, RuleStatus::Fail, why),
            Err(Doubt::Unknown(why)) => RuleResult::new(check, RuleStatus::Unknown, why),
        });
    }
}

/// Makes every check but the rerun, which needs sandboxes. Fails only when there is no such folder, or a
/// later release wrote it. It blocks.
pub fn verify(dir: &Path, options: &Options) -> Result<RuleResults, Failure> {
    if !dir.is_dir() {
        return Err(Failure::input(
            ReasonCode::NoSuchRun,
            format!("there is no run folder at {}", dir.display()),
        ));
    }
    let mut verdicts = RuleResults::default();
    let (run, last_hash) = match whole_log(dir, options.closed)? {
        Ok(whole) => whole,
        Err(doubt) => {
            for check in ObserverRule::ALL {
                verdicts.note(check, Err(Doubt::Unknown("needs a whole log".into())));
            }
            verdicts.note(ObserverRule::Chain, Err(doubt));
            return Ok(verdicts);
        }
    };
    verdicts = examine(dir, &run, options);
    if options.closed {
        let events = words::count(run.entries().len(), "event");
        verdicts.note(
            ObserverRule::Chain,
            Ok(format!("{events}, whole and closed; the last hash is {last_hash}")),
        );
        verdicts.note(ObserverRule::Files, sealed::files(dir, &run));
        verdicts.note(ObserverRule::Result, sealed::result(dir, &run));
        verdicts.note(ObserverRule::Attestation, sealed::attestation(dir, &run, &last_hash));
        verdicts.note(ObserverRule::Signature, sealed::signature(dir, options.key.as_ref()));
        verdicts.note(
            ObserverRule::Rerun,
            Err(Doubt::Unknown("not asked for; --rerun runs the checks again".into())),
        );
    }
    Ok(verdicts)
}

/// The checks that can be made before a folder is sealed.
pub(crate) fn examine(dir: &Path, run: &Run, options: &Options) -> RuleResults {
    let mut verdicts = RuleResults::default();
    let change = patch::examine(dir, run, options);
    verdicts.note(ObserverRule::Phases, order::phases(run));
    verdicts.note(ObserverRule::Budgets, order::budgets(run));
    verdicts.note(ObserverRule::Gates, gates::check(run, options.rules));
    verdicts.note(ObserverRule::Tools, calls::tools(run));
    verdicts.note(ObserverRule::Sandboxes, calls::sandboxes(run));
    verdicts.note(ObserverRule::Tokens, calls::tokens(run));
    verdicts.note(ObserverRule::Policy, policy::check(run, &change.by_model, options.policy.as_deref()));
    verdicts.note(ObserverRule::Patch, change.patch);
    verdicts.note(ObserverRule::Base, change.base);
    verdicts
}

fn whole_log(dir: &Path, closed: bool) -> Result<Result<(Run, String), Doubt>, Failure> {
    let contents = match log::read(dir) {
        Ok(contents) => contents,
        Err(failure) => return Ok(fail(failure.message.as_data())),
    };
    if let Some(damage) = contents.damage {
        return Ok(fail(damage));
    }
    let run = match Run::from_entries(contents.entries) {
        Ok(run) => run,
        Err(failure) if failure.code == ReasonCode::NewerFormat => return Err(failure),
        Err(_) => {
            return Ok(fail(format!("{} is empty, or does not begin with a run's start", folder::EVENTS)));
        }
    };
    let closing = run.events().position(|event| matches!(event, Event::RunClosed { .. }));
    Ok(match closing {
        _ if run.events().skip(1).any(|event| matches!(event, Event::RunStarted(_))) => {
            fail("the run starts twice")
        }
        Some(index) if index + 1 < run.entries().len() => fail("events follow the closing one"),
        None if closed && log::is_being_written(dir) => fail("the run is still going"),
        None if closed => fail(format!("{} is not closed: it was cut, or the run crashed", folder::EVENTS)),
        _ => Ok((run, contents.last_hash)),
    })
}
