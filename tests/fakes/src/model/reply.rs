//! What a script can have the model say, in no vendor's format.

use std::time::Duration;

use serde_json::{Value, json};

#[derive(Debug, Clone, Default)]
pub struct Reply {
    pub(super) text: String,
    /// Names, and arguments as written.
    pub(super) calls: Vec<(String, String)>,
    pub(super) ending: Ending,
    pub(super) tokens: Option<(u64, u64)>,
    pub(super) delay: Duration,
    pub(super) delivery: Delivery,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Complete,
    CutOff,
    Refused,
    /// Anthropic and Gemini only.
    Paused,
    /// Anthropic and Gemini only.
    Garbled,
}

#[derive(Debug, Clone, Default)]
pub(super) enum Delivery {
    #[default]
    AsAsked,
    Unstreamed,
    Broken,
    ErrorInside,
    Error(Error),
    Raw(u16, String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Error {
    /// With leave to try again at once.
    Status(u16),
    /// A 429 that asks for a wait of this many seconds.
    RetryAfter(u64),
    Overflow,
    Quota,
    /// Its message quotes the key.
    BadKey,
}

impl Reply {
    /// Both replies' words and calls, as one reply.
    #[must_use]
    pub fn and(mut self, other: Reply) -> Self {
        self.text += &other.text;
        self.calls.extend(other.calls);
        self
    }

    #[must_use]
    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    /// Reports these counts, in place of a quarter of the bytes.
    #[must_use]
    pub fn tokens(self, input: u64, output: u64) -> Self {
        Self { tokens: Some((input, output)), ..self }
    }

    #[must_use]
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// One JSON document, even if a stream was asked for.
    #[must_use]
    pub fn unstreamed(self) -> Self {
        Self { delivery: Delivery::Unstreamed, ..self }
    }

    /// Only the first half arrives.
    #[must_use]
    pub fn broken(self) -> Self {
        Self { delivery: Delivery::Broken, ..self }
    }

    /// The first half arrives, then an overload error, all under status 200.
    #[must_use]
    pub fn then_error(self) -> Self {
        Self { delivery: Delivery::ErrorInside, ..self }
    }
}

pub fn say(text: &str) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

pub fn call(name: &str, arguments: Value) -> Reply {
    call_verbatim(name, &arguments.to_string())
}

/// The arguments need not be JSON.
pub fn call_verbatim(name: &str, arguments: &str) -> Reply {
    Reply { calls: vec![(name.into(), arguments.into())], ..Reply::default() }
}

pub fn error(error: Error) -> Reply {
    Reply { delivery: Delivery::Error(error), ..Reply::default() }
}

/// Exactly this response. What it says is not held against later requests.
pub fn raw(status: u16, body: &str) -> Reply {
    Reply { delivery: Delivery::Raw(status, body.into()), ..Reply::default() }
}

pub fn shell(command: &str) -> Reply {
    call("shell_run", json!({ "command": command }))
}

pub fn read(path: &str) -> Reply {
    call("file_read", json!({ "path": path }))
}

pub fn search(pattern: &str) -> Reply {
    call("file_search", json!({ "pattern": pattern }))
}

pub fn write(path: &str, content: &str) -> Reply {
    call("file_write", json!({ "path": path, "content": content }))
}

pub fn edit(path: &str, old: &str, new: &str) -> Reply {
    call("file_edit", json!({ "path": path, "old": old, "new": new }))
}

pub fn submit_triage(verdict: &str) -> Reply {
    call("submit_triage", json!({ "verdict": verdict, "reason": format!("It looks like: {verdict}.") }))
}

pub fn submit_setup(setup: &str, test: &str) -> Reply {
    call("submit_setup", json!({ "setup": setup, "test": test }))
}

pub fn submit_fix(repro_command: &str, test_files: &[&str]) -> Reply {
    let (title, summary) = ("Fix the reported bug", "The cause is mended, and a test covers it.");
    call(
        "submit_fix",
        json!({ "title": title, "summary": summary, "repro_command": repro_command, "test_files": test_files }),
    )
}

/// The `submit_fix` of a fix round, which keeps the earlier reproduction.
pub fn submit_round() -> Reply {
    call("submit_fix", json!({ "title": "Address the findings", "summary": "The findings are mended." }))
}

pub fn submit_review(findings: impl IntoIterator<Item = Value>) -> Reply {
    call("submit_review", json!({ "findings": findings.into_iter().collect::<Value>() }))
}

pub fn finding(severity: &str, file: &str, message: &str, auto_fixable: bool) -> Value {
    json!({ "severity": severity, "file": file, "message": message, "auto_fixable": auto_fixable })
}
