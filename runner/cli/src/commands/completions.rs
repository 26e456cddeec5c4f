//! `runner completions`

use clap::CommandFactory;
use clap_complete::Shell;
use runner_record::Failure;

use crate::{Cli, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  runner completions bash > ~/.local/share/bash-completion/completions/runner
  runner completions zsh > ~/.zfunc/_runner
  runner completions fish > ~/.config/fish/completions/runner.fish")]
pub struct Args {
    /// The shell that will read them
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args) -> Result<u8, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "runner", &mut script);
    terminal::out(String::from_utf8_lossy(&script));
    Ok(0)
}
