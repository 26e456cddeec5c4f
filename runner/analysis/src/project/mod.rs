//! How to set up and check a repository, worked out from its files. Nothing here does I/O.
//!
//! Each ecosystem makes an offer for one folder, `layout` picks among the offers, and `assemble` makes the
//! [`Plan`] from those that `scope` wants and from what CI runs.

mod assemble;
mod bash;
mod check;
mod ci_jobs;
mod ecosystem;
mod ecosystems;
mod files;
pub mod forges;
mod installs;
mod layout;
mod nearest;
mod parts;
mod plan;
mod scope;
mod scripts;
mod sources;
#[cfg(test)]
mod tests;
mod toolchains;

use std::collections::BTreeMap;

pub use check::{Check, Job, PathFilter};
pub use ecosystem::{Ecosystem, PackageClient, Registry};
pub use files::{Files, MAX_FILE_BYTES};
pub use nearest::nearest_tests;
pub use parts::{Parts, Project, is_code, is_prose, stem};
pub use plan::{Chosen, CommandOverrides, Fallback, Given, Machine, Need, Plan, SetupStep};
pub use toolchains::{Package, Tool, Version, Want};

/// The sandbox user's home, where plans install their tools.
pub const HOME: &str = "/home/runner";

/// Detection reads at most this many files, the shallowest first.
const MAX_FILES_READ: usize = 600;

/// A few test files in each folder show which framework they need.
const SAMPLES_PER_FOLDER: usize = 12;

/// Whether `path` is named like a manifest, a runner's settings or a CI file.
pub fn may_name_commands(path: &str) -> bool {
    sources::reads(path) || ecosystems::ALL.iter().any(|detector| detector.reads(path))
}

/// The paths, among all of a tree's, whose contents [`detect`] reads.
pub fn wanted(paths: &[String]) -> Vec<String> {
    let mut samples = BTreeMap::<&str, usize>::new();
    let mut wanted: Vec<(bool, &String)> = Vec::new();
    for path in paths.iter().filter(|path| !files::is_vendored(path)) {
        if may_name_commands(path) || toolchains::reads(path) {
            wanted.push((false, path));
        } else if ecosystems::ALL.iter().any(|detector| detector.samples(path)) {
            let taken = samples.entry(files::parent(path)).or_default();
            *taken += 1;
            wanted.extend((*taken <= SAMPLES_PER_FOLDER).then_some((true, path)));
        }
    }
    wanted.sort_by_key(|(sample, path)| (path.matches('/').count(), *sample));
    wanted.into_iter().take(MAX_FILES_READ).map(|(_, path)| path.clone()).collect()
}

/// The plan for a repository, or for the project in its subfolder `focus`. It is final once
/// [`Files::take_asked`] names nothing more to read.
pub fn detect(files: &Files, focus: Option<&str>, given: &Given, machine: &Machine) -> Plan {
    let mut plan = with_deep_stack(|| scope::plan(files, focus, given, machine));
    // Any check may start any of these runners, whatever was detected.
    // `NO_COLOR` is left unset: it changes what terminal libraries do, and so fails their tests.
    plan.check_env.extend(pairs(&[
        ("CI", "true"),
        ("CTEST_OUTPUT_ON_FAILURE", "1"),
        ("GOFLAGS", "-v -modcacherw"),
        ("TAP_REPORTER", "tap"),
        // pytest expands `$PWD`, so each project in a repository writes a file of its own.
        (
            "PYTEST_ADDOPTS",
            "--junitxml=/tmp/runner-reports/$PWD/pytest.xml --continue-on-collection-errors --maxfail=0",
        ),
        ("TOX_OVERRIDE", "testenv.pass_env+=PYTEST_ADDOPTS;env_run_base.pass_env+=PYTEST_ADDOPTS"),
    ]));
    plan.reports.push("/tmp/runner-reports/**/*.xml".to_owned());
    plan
}

/// Whether a command starts linters or type checkers, and nothing else.
pub fn only_lints(command: &str) -> bool {
    with_deep_stack(|| assemble::resolve(&Files::default(), &Chosen::new(command, "")).check.is_linter)
}

/// The shell parser recurses to a thousand levels, which no usual stack holds.
fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(128 << 20).spawn_scoped(scope, work);
        thread.expect("a thread").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn pairs(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}
