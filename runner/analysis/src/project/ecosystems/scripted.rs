//! A project in any language whose Makefile or justfile says how to test it.

use regex::regex;
use runner_record::event::CommandKind;

use super::{Detector, Offer, Standing, c, shell};
use crate::project::files::Folder;
use crate::project::sources::Tasks;
use crate::project::{Chosen, Plan, assemble};

pub struct Scripted;

impl Detector for Scripted {
    fn manifests(&self) -> &'static [&'static str] {
        &["Makefile", "justfile"]
    }

    fn detect(&self, folder: Folder) -> Option<Offer> {
        let test = test_task(folder)?;
        let compiles = folder.paths().any(|path| regex!(r"\.(c|cc|cpp|cxx)$").is_match(path));
        let started = assemble::resolve(folder.files(), &test).check.ecosystems.first().copied();
        let ecosystem = started.unwrap_or(if compiles { c::C } else { shell::SHELL });
        // Nothing is built ahead: a Makefile that forgets a header would then test stale objects.
        let plan = Plan { ecosystems: vec![ecosystem], ..Plan::default() };
        Some(Offer { standing: Standing::Guess, ..Offer::new(plan, Some(test)) })
    }
}

/// The call of the folder's test target. One such as `check` may only lint.
pub fn test_task(folder: Folder) -> Option<Chosen> {
    let tests = |call: &Chosen| assemble::resolve(folder.files(), call).check.kind == CommandKind::Test;
    Tasks::of(folder)?.tests(folder).into_iter().find(tests)
}
