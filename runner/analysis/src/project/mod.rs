//! How to set up, test and lint a repository, worked out from its files. Nothing here does I/O.
//!
//! Each ecosystem offers a [`Plan`] for one folder, and `layout` decides which offers to join.

mod bash;
mod ecosystem;
mod ecosystems;
mod files;
mod layout;
mod plan;
mod sources;
mod step;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use ecosystem::{Ecosystem, PackageClient};
pub use files::{Files, MAX_FILE_BYTES};
pub use plan::{Chosen, CommandOverrides, Plan};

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
        if may_name_commands(path) {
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

/// The commands for a repository, or for the project in its subfolder `focus`.
pub fn detect(files: &Files, focus: Option<&str>) -> Plan {
    let mut plan = Plan::joined(layout::parts(files, focus));
    // An operator's own test command may start any of these runners, whatever was detected.
    // `NO_COLOR` is left unset: it changes what terminal libraries do, and so fails their tests.
    plan.test_env.extend(pairs(&[
        ("CI", "true"),
        ("CTEST_OUTPUT_ON_FAILURE", "1"),
        ("GOFLAGS", "-v -modcacherw"),
        ("TAP_REPORTER", "tap"),
        // pytest expands `$PWD`, so each project in a repository writes a file of its own.
        (
            "PYTEST_ADDOPTS",
            "--junitxml=/tmp/runner-reports/$PWD/pytest.xml --continue-on-collection-errors --maxfail=0",
        ),
    ]));
    plan.reports.push("/tmp/runner-reports/**/*.xml".to_owned());
    plan
}

fn pairs(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}
