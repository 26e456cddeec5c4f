//! The jobs that CI runs on a pull request, as their files state them.

mod expression;
mod github;
mod matrix;
mod others;

use std::collections::BTreeMap;

use regex::regex;

use crate::project::files::Files;
use crate::project::{Machine, PathFilter};

pub fn reads(path: &str) -> bool {
    github::is_workflow(path)
        || regex!(r"^\.github/actions/.*/action\.ya?ml$").is_match(path)
        || others::reads(path)
}

#[derive(Debug, Default)]
pub struct CiJob {
    pub source: String,
    pub steps: Vec<CiStep>,
    pub paths: PathFilter,
    /// What it has that a sandbox does not, such as a database.
    pub lacks: Option<String>,
    /// Its matrix has legs for several versions of a toolchain.
    pub has_versions: bool,
}

#[derive(Debug)]
pub enum CiStep {
    Run(Run),
    Prepare(Action),
    /// It may be a check, and cannot be run.
    Unchecked {
        check: String,
        why: String,
    },
}

/// An action that fetches or sets up, with those of its inputs that can be resolved.
#[derive(Debug)]
pub struct Action {
    pub uses: String,
    pub with: BTreeMap<String, String>,
}

#[derive(Debug, Default)]
pub struct Run {
    /// Its own, or else its job's.
    pub name: String,
    pub script: String,
    /// The shell's options, as a statement.
    pub options: &'static str,
    /// From the repository's root.
    pub dir: String,
    pub env: BTreeMap<String, String>,
}

/// GitHub's, since pull requests go there, or else those of any other service.
pub fn jobs(files: &Files, machine: &Machine) -> Vec<CiJob> {
    let jobs = github::jobs(files, machine);
    if jobs.iter().flat_map(|job| &job.steps).any(|step| matches!(step, CiStep::Run(_))) {
        return jobs;
    }
    jobs.into_iter().chain(others::jobs(files)).collect()
}

fn tidy(dir: &str) -> String {
    dir.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}
