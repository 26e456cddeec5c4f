//! The pipeline's endings and pauses, in words and reason codes.

use std::collections::BTreeSet;

use runner_record::event::{Decision, Finding, Gate, Outcome, TriageVerdict, word};
use runner_record::{ReasonCode, Untrusted};

use super::machine::{Ending, Pause, step_of};

/// `said` is the model's own explanation, for the endings that rest on one.
pub fn decision(
    ending: Ending,
    findings: Vec<Finding>,
    waived: &BTreeSet<Gate>,
    said: &Untrusted,
) -> Decision {
    let (outcome, reason_code, reason): (_, _, String) = match ending {
        Ending::Verified => {
            (Outcome::Verified, ReasonCode::AllGatesPassed, "every gate passed on the final tree".into())
        }
        Ending::Accepted => {
            let names = waived.iter().map(word).collect::<Vec<_>>().join(" and ");
            (
                Outcome::Accepted,
                ReasonCode::Waived,
                format!("a person waived {names}, and every other gate passed on the final tree"),
            )
        }
        Ending::NotABug(verdict) => {
            let code = match verdict {
                TriageVerdict::Feature => ReasonCode::Feature,
                TriageVerdict::Bug | TriageVerdict::Unclear => ReasonCode::Unclear,
                TriageVerdict::AlreadyFixed => ReasonCode::AlreadyFixed,
                TriageVerdict::Suspicious => ReasonCode::Suspicious,
            };
            (Outcome::NoChange, code, said.as_data().into())
        }
        Ending::NothingChanged => {
            let reason = format!("nothing differs from the base. {}", said.as_data());
            (Outcome::NoChange, ReasonCode::NoEdit, reason.trim_end().into())
        }
        Ending::Unsettled { gate, pause } => {
            let code = match gate {
                Gate::Guardrails => ReasonCode::GuardrailsFailed,
                Gate::Review => ReasonCode::ReviewFailed,
                Gate::Proof => ReasonCode::ProofFailed,
                Gate::Test => ReasonCode::TestFailed,
                Gate::Lint => ReasonCode::LintFailed,
            };
            (Outcome::NeedsHuman, code, why(gate, pause))
        }
        Ending::CiRed(pause) => {
            (Outcome::NeedsHuman, ReasonCode::CiFailed, format!("CI is red, {}", because(pause, "ci")))
        }
    };
    Decision { outcome, reason_code, reason: Untrusted::new(reason), findings, hint: None }
}

pub fn why(gate: Gate, pause: Pause) -> String {
    let what = match gate {
        Gate::Guardrails => "a guardrail stopped the change",
        Gate::Review => "review did not pass",
        Gate::Proof => "the fix is not proved",
        Gate::Test => "the tests did not pass",
        Gate::Lint => "lint did not pass",
    };
    format!("{what}, {}", because(pause, &word(step_of(gate))))
}

fn because(pause: Pause, step: &str) -> String {
    match pause {
        Pause::Judgment => "and that takes a person's judgment".into(),
        Pause::BudgetSpent => format!("and the fix rounds that auto_fix.{step} allows are spent"),
        Pause::AutomationOff => format!("and fix rounds are off, since auto_fix.{step} is 0"),
        Pause::NoModel => "and there is no model to mend it; --model names one".into(),
        Pause::NoProgress => "and the last fix round changed nothing, or came back to an earlier tree".into(),
        Pause::NotMechanical => "and the fixer says that the cause is not mechanical".into(),
    }
}
