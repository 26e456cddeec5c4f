//! A project in any language whose Makefile or justfile says how to test it.

use regex::regex;

use super::{Detector, Offer, Standing, c, shell};
use crate::project::Plan;
use crate::project::files::Folder;
use crate::project::sources::Sources;

pub struct Scripted;

impl Detector for Scripted {
    fn manifests(&self) -> &'static [&'static str] {
        &["Makefile", "justfile"]
    }

    fn detect(&self, folder: Folder, sources: &Sources) -> Option<Offer> {
        let tasks = sources.tasks.as_ref()?;
        let test = folder.choose_from(&tasks.test_command()?, &tasks.source);
        let compiles = folder.paths().any(|path| regex!(r"\.(c|cc|cpp|cxx)$").is_match(path));
        let started = tasks.test_steps().into_iter().find_map(|step| step.ecosystem());
        let ecosystem = started.unwrap_or(if compiles { c::C } else { shell::SHELL });
        // Nothing is built ahead: a Makefile that forgets a header would then test stale objects.
        let plan = Plan { test: Some(test), ecosystems: vec![ecosystem], ..Plan::default() };
        Some(Offer { plan, standing: Standing::Guess })
    }
}

pub fn lint(folder: Folder, sources: &Sources) -> Option<Plan> {
    let tasks = sources.tasks.as_ref()?;
    let run = |names| tasks.command(names).map(|command| folder.choose_from(&command, &tasks.source));
    Some(Plan {
        lint: Some(run(&["lint", "shellcheck"])?),
        format: run(&["format", "fmt"]),
        ..Plan::default()
    })
}
