//! A command to run in a sandbox, and how it ended.

use std::collections::BTreeMap;
use std::time::Duration;

use runner_guest::protocol::TerminalSize;
use runner_record::Untrusted;
use runner_record::event::Refusal;
use tokio::io::AsyncRead;
use tokio::sync::watch;

/// The exit code of a command that ran out of time.
pub const TIMED_OUT: i32 = 124;

#[derive(Debug, Clone)]
pub struct Command {
    pub(crate) program: Invocation,
    pub(crate) timeout: Option<Duration>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) keep_output: Option<usize>,
    pub(crate) drop_redraws: bool,
    pub(crate) logged: Logged,
    pub(crate) title: Option<Untrusted>,
    /// The size of its terminal, if it has one.
    pub(crate) terminal: Option<watch::Receiver<TerminalSize>>,
}

/// When `CommandFinished` holds the output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Logged {
    Always,
    OnFailure,
    Never,
}

#[derive(Debug, Clone)]
pub(crate) enum Invocation {
    Shell(String),
    Argv(Vec<Vec<u8>>),
}

impl Command {
    /// A bash script, run in the repository's root.
    pub fn shell(text: impl Into<String>) -> Self {
        Self::new(Invocation::Shell(text.into()))
    }

    /// A program and its arguments, which no shell interprets.
    pub fn argv<W: AsRef<std::ffi::OsStr>>(words: impl IntoIterator<Item = W>) -> Self {
        Self::new(Invocation::Argv(
            words.into_iter().map(|word| word.as_ref().as_encoded_bytes().to_vec()).collect(),
        ))
    }

    fn new(program: Invocation) -> Self {
        Self {
            program,
            timeout: None,
            env: BTreeMap::new(),
            keep_output: None,
            drop_redraws: false,
            logged: Logged::Always,
            title: None,
            terminal: None,
        }
    }

    /// The policy's `limits.seconds` is both the default and the ceiling.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Keeps only the last state of a progress bar.
    #[must_use]
    pub fn drop_redraws(self) -> Self {
        Self { drop_redraws: true, ..self }
    }

    /// How much of the output's head and tail to keep, if that is less than the policy's `limits.output`.
    #[must_use]
    pub fn keep_output(mut self, bytes: usize) -> Self {
        self.keep_output = Some(bytes);
        self
    }

    /// Leaves the output out of `CommandFinished`, because the caller's own event holds it.
    #[must_use]
    pub fn output_logged_elsewhere(mut self) -> Self {
        self.logged = Logged::Never;
        self
    }

    /// For a command that runs many times, and whose success says all.
    #[must_use]
    pub fn output_logged_if_it_fails(mut self) -> Self {
        self.logged = Logged::OnFailure;
        self
    }

    /// What progress shows in place of a script that is too long to read.
    #[must_use]
    pub fn titled(mut self, title: Untrusted) -> Self {
        self.title = Some(title).filter(|title| *title != self.shown());
        self
    }

    /// As a person would type it.
    pub(crate) fn shown(&self) -> Untrusted {
        match &self.program {
            Invocation::Shell(script) => Untrusted::new(script),
            Invocation::Argv(words) => {
                let quoted = shlex::bytes::try_join(words.iter().map(Vec::as_slice));
                Untrusted::from_bytes(&quoted.unwrap_or_else(|_| words.join(&b' ')))
            }
        }
    }
}

/// How a command ended, and what it printed.
#[derive(Debug, Clone, PartialEq)]
pub struct Finished {
    /// 128 plus the signal's number for a command that was killed, and [`TIMED_OUT`] after a timeout.
    pub exit_code: i32,
    pub timed_out: bool,
    pub duration: Duration,
    /// Both streams: their head and tail, with any cut stated between them.
    pub output: Untrusted,
    pub refusals: Vec<Refusal>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputStream {
    Stdout,
    Stderr,
}

/// What a command reads as its standard input.
pub type CommandInput = Box<dyn AsyncRead + Send + Unpin>;
