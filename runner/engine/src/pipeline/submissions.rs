//! The `submit_*` tools, one of which ends each conversation.

use runner_record::Untrusted;
use runner_record::event::{Finding, Gate, Severity, TriageVerdict};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::Submission;

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

#[derive(Deserialize)]
pub struct Triage {
    pub verdict: TriageVerdict,
    pub reason: Untrusted,
}

impl Submission for Triage {
    const TOOL: &str = "submit_triage";

    fn description() -> &'static str {
        "Give your verdict on the report. This ends your work."
    }

    fn schema() -> Value {
        let verdicts = ["bug", "feature", "unclear", "already_fixed", "suspicious"];
        let properties = json!({
            "verdict": {"type": "string", "enum": verdicts},
            "reason": text("What you ran and saw, and for a bug, where its cause lies."),
        });
        object(properties, &["verdict", "reason"])
    }
}

#[derive(Deserialize)]
pub struct Setup {
    pub setup: Untrusted,
    pub test: Untrusted,
}

impl Submission for Setup {
    const TOOL: &str = "submit_setup";

    fn description() -> &'static str {
        "Give the commands that set the project up and run its tests. They are tried in a fresh sandbox."
    }

    fn schema() -> Value {
        let properties = json!({
            "setup": text("Bash that installs all that the tests need. Empty if they need nothing."),
            "test": text("Bash that runs the whole suite with no network. Empty if there are no tests."),
        });
        object(properties, &["setup", "test"])
    }
}

/// `IN_ROUND` is true for a fix round, where the proof is already known.
#[derive(Deserialize)]
pub struct Fix<const IN_ROUND: bool> {
    #[serde(flatten)]
    pub said: Said,
}

#[derive(Deserialize)]
pub struct Said {
    pub title: Untrusted,
    pub summary: Untrusted,
    pub repro_command: Option<Untrusted>,
    pub test_files: Option<Vec<Untrusted>>,
    pub test_patch: Option<Untrusted>,
    pub whole_summary: Option<Untrusted>,
    pub not_mechanical: Option<Untrusted>,
}

impl<const IN_ROUND: bool> Submission for Fix<IN_ROUND> {
    const TOOL: &str = "submit_fix";

    fn description() -> &'static str {
        "Hand in the work tree as it stands. This ends your work."
    }

    fn schema() -> Value {
        let mut properties = json!({
            "title": text("One line, as a commit subject."),
            "summary": text("The cause, then the fix, in a few sentences."),
            "repro_command": text("Bash that fails on the original code plus your tests, and passes with the fix."),
            "test_files": {
                "type": "array",
                "items": {"type": "string"},
                "description": "The new or changed files that hold tests and test data, and none of the fix.",
            },
            "test_patch": text(
                "Only for tests that share a file with the fix: a `git diff` of the tests alone against the \
                 original code, or the absolute path of a file that holds it."
            ),
        });
        if !IN_ROUND {
            return object(properties, &["title", "summary", "repro_command", "test_files"]);
        }
        properties["whole_summary"] =
            text("The cause and the whole fix, if their description no longer holds.");
        properties["not_mechanical"] =
            text("Only if a person must decide: why. Your edits are then discarded.");
        object(properties, &["title", "summary"])
    }
}

#[derive(Deserialize)]
pub struct Review {
    findings: Vec<Remark>,
}

#[derive(Deserialize)]
struct Remark {
    severity: Severity,
    file: Option<Untrusted>,
    line: Option<u32>,
    message: Untrusted,
    /// A blocker that does not say so is a person's to judge.
    #[serde(default)]
    auto_fixable: bool,
}

impl Review {
    pub fn findings(self) -> Vec<Finding> {
        let finding = |Remark { severity, file, line, message, auto_fixable }| {
            let file = file.filter(|file| !file.is_empty());
            Finding { gate: Gate::Review, severity, file, line, message, auto_fixable }
        };
        self.findings.into_iter().map(finding).collect()
    }
}

impl Submission for Review {
    const TOOL: &str = "submit_review";

    fn description() -> &'static str {
        "Give your findings; an empty list approves the change. This ends your work."
    }

    fn schema() -> Value {
        let remark = json!({
            "severity": {"type": "string", "enum": ["blocker", "warning", "info"]},
            "file": text("A path from the repository's root. Empty for the change as a whole."),
            "line": {"type": "integer"},
            "message": text("What is wrong, how you know, and the remedy if there is an evident one."),
            "auto_fixable": {"type": "boolean", "description": "The remedy needs no choice about intent or design."},
        });
        let remark = object(remark, &["severity", "file", "message", "auto_fixable"]);
        object(json!({"findings": {"type": "array", "items": remark}}), &["findings"])
    }
}
