//! `runner man`

use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use runner_record::Failure;

use crate::{Cli, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  runner man | man -l -
  runner man --out ~/.local/share/man/man1")]
pub struct Args {
    /// Write a page for every command into this folder [default: print the main page]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<u8, Failure> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    match args.out {
        None => terminal::out(page(&command).map_err(|error| Failure::io("make the page", error))?),
        Some(dir) => std::fs::create_dir_all(&dir)
            .and_then(|()| write_pages(&command, &dir))
            .map_err(|error| Failure::io(format_args!("write the pages in {}", dir.display()), error))?,
    }
    Ok(0)
}

fn write_pages(command: &Command, dir: &Path) -> std::io::Result<()> {
    std::fs::write(dir.join(Man::new(command.clone()).get_filename()), page(command)?)?;
    command.get_subcommands().try_for_each(|below| write_pages(below, dir))
}

fn page(command: &Command) -> std::io::Result<String> {
    let mut roff = Vec::new();
    Man::new(command.clone()).source(concat!("runner ", env!("CARGO_PKG_VERSION"))).render(&mut roff)?;
    Ok(String::from_utf8_lossy(&roff).into_owned())
}
