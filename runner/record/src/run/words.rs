//! Figures and gates in words, the same in the terminal, the summary and the report.

use super::{Run, Spending};
use crate::event::*;

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number as u64), if number == 1 { "" } else { "s" })
}

/// `12,345`.
pub fn thousands(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

pub fn duration(ms: u64) -> String {
    let seconds = ms / 1000;
    match ms {
        0..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{seconds}.{} s", ms % 1000 / 100),
        60_000..3_600_000 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// `2026-01-31 09:30 UTC`.
pub fn moment(unix_ms: u64) -> String {
    let time = i64::try_from(unix_ms).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    time.map_or("unknown time".into(), |time| time.strftime("%Y-%m-%d %H:%M UTC").to_string())
}

pub fn dollars(dollars: Option<f64>) -> String {
    match dollars {
        None => "price unknown".into(),
        Some(dollars) if dollars > 0.0 && dollars < 0.01 => "under $0.01".into(),
        Some(dollars) => format!("${dollars:.2}"),
    }
}

pub fn spending(spending: &Spending) -> String {
    let time = duration(spending.duration_ms);
    if spending.model_calls == 0 {
        return format!("{time}, no model call");
    }
    let calls = count(spending.model_calls as usize, "model call");
    format!("{time}, {calls}, {} tokens, {}", thousands(spending.usage.total()), dollars(spending.dollars))
}

/// The start of a git id or a digest. Whatever is not hex is left out, so it is safe anywhere.
pub fn short(id: &str) -> String {
    id.chars().filter(char::is_ascii_hexdigit).take(10).collect()
}

pub fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Verified => "Verified",
        Outcome::Accepted => "Accepted",
        Outcome::NeedsHuman => "Needs a person",
        Outcome::NoChange => "No change",
        Outcome::Error => "Error",
    }
}

pub fn gate(gate: Gate) -> &'static str {
    match gate {
        Gate::Guardrails => "Guardrails",
        Gate::Review => "Review",
        Gate::Proof => "Reproduction",
        Gate::Test => "Tests",
        Gate::Lint => "Lint",
    }
}

pub fn exit(observation: &Observation) -> String {
    match observation.exit_code {
        _ if observation.timed_out => "timed out".into(),
        0 => "passes".into(),
        code => format!("fails with exit code {code}"),
    }
}

/// Absent when the test runner's output gave no count.
pub fn tests(counts: TestCounts) -> Option<String> {
    let figure = |number: u32, label| format!("{} {label}", thousands(number.into()));
    let mut parts = vec![figure(counts.passed?, "passed")];
    parts.extend(counts.failed.map(|failed| match counts.preexisting {
        Some(old @ 1..) => format!("{} ({old} also on the base)", figure(failed, "failed")),
        _ => figure(failed, "failed"),
    }));
    parts.extend(counts.skipped.filter(|skipped| *skipped > 0).map(|skipped| figure(skipped, "skipped")));
    Some(parts.join(", "))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Passed,
    Failed,
    Waived,
    NotRun,
}

impl Standing {
    pub fn mark(self) -> char {
        match self {
            Standing::Passed => '✓',
            Standing::Failed => '✗',
            Standing::Waived => '!',
            Standing::NotRun => '–',
        }
    }
}

impl Run {
    /// How a gate stands on the head, and why. The words hold no foreign text.
    pub fn standing(&self, gate: Gate) -> (Standing, String) {
        let result = self.gate(gate);
        match (self.waiver(gate).map(|waiver| waiver.kind), result) {
            (Some(WaiverKind::Skip), _) => (Standing::Waived, "skipped by a person".into()),
            (Some(WaiverKind::Accept), _) => {
                let seen = result.map(|result| format!("{}; ", describe(result))).unwrap_or_default();
                (Standing::Waived, format!("{seen}accepted by a person"))
            }
            (None, None) => (Standing::NotRun, "not run".into()),
            (None, Some(result)) if !result.passed => (Standing::Failed, describe(result)),
            (None, Some(result)) if gate >= Gate::Test && result.after.is_none() => {
                (Standing::NotRun, describe(result))
            }
            (None, Some(result)) => (Standing::Passed, describe(result)),
        }
    }
}

fn describe(result: &GateResult) -> String {
    let blockers = result.findings.iter().filter(|finding| finding.blocks()).count();
    let remarks = result.findings.len() - blockers;
    match (result.gate, &result.before, &result.after) {
        (Gate::Proof, Some(before), Some(after)) => {
            format!("{} before the fix, {} after it", exit(before), exit(after))
        }
        (Gate::Proof, Some(before), None) => format!("{} before the fix", exit(before)),
        (Gate::Test, _, Some(after)) => {
            let counts =
                result.tests.and_then(tests).unwrap_or_else(|| format!("the command {}", exit(after)));
            match result.flaky.len() {
                0 => counts,
                flaky => format!("{counts}, {flaky} flaky"),
            }
        }
        (Gate::Lint, _, Some(after)) if result.passed && after.exit_code != 0 => {
            "no problem that the base does not have".into()
        }
        (Gate::Lint, _, Some(after)) => exit(after),
        _ if blockers > 0 => count(blockers, "blocker"),
        (Gate::Test, _, None) => "not run: no test suite was found".into(),
        (Gate::Lint, _, None) => "not run: no linter was found".into(),
        _ if remarks > 0 => format!("no blocker, {}", count(remarks, "remark")),
        _ => "no finding".into(),
    }
}

/// `2 files, +10 −3`.
pub fn diffstat(files: &[FileStat]) -> String {
    let sum =
        |lines: fn(&FileStat) -> Option<u32>| files.iter().filter_map(lines).map(u64::from).sum::<u64>();
    let (added, removed) = (thousands(sum(|file| file.added)), thousands(sum(|file| file.removed)));
    format!("{}, +{added} −{removed}", count(files.len(), "file"))
}

/// `src/a.py:12`.
pub fn place(finding: &Finding) -> Option<crate::Untrusted> {
    let file = finding.file.as_ref().filter(|file| !file.is_empty())?;
    let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
    Some(crate::Untrusted::new(format!("{}{line}", file.as_data())))
}
