//! Turning a command into the arguments and variables that the guest executes.

use std::collections::BTreeMap;

use runner_guest::protocol::{self, Bytes};

use crate::Command;
use crate::command::Invocation;

/// The bash and the variables with which one sandbox starts every command.
pub(crate) struct Shell {
    pub bash: String,
    pub init: Option<String>,
    pub env: BTreeMap<String, String>,
    /// The proxy's variables, where commands do not get them.
    pub withheld: BTreeMap<String, String>,
}

impl Shell {
    pub(super) fn program(&self, command: &Command) -> protocol::ProcessSpec {
        let bash = |script: &str| {
            let script =
                self.init.as_ref().map_or_else(|| script.to_owned(), |init| format!("{init}\n{script}"));
            [&self.bash, "-c", "--", &script, "bash"].map(|word| word.as_bytes().to_vec()).to_vec()
        };
        let argv = match &command.program {
            Invocation::Shell(script) => bash(script),
            Invocation::Argv(words) if self.init.is_some() => {
                [bash("exec -- \"$@\""), words.clone()].concat()
            }
            Invocation::Argv(words) => words.clone(),
        };
        let env = self.env.iter().chain(&command.env).map(|(name, value)| (name.clone(), value.clone()));
        protocol::ProcessSpec { argv: argv.into_iter().map(Bytes::from).collect(), env: env.collect() }
    }
}
