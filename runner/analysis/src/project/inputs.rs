//! Which of a tree's files detection reads.

use std::collections::BTreeMap;

use super::toolchains::stated;
use super::{Ecosystem, KnownToolchain, files, sources};

/// Detection reads at most this many files, the shallowest first.
const MAX_FILES_READ: usize = 600;

/// A few test files in each folder show which framework they need.
const SAMPLES_PER_FOLDER: usize = 12;

/// Whether `path` is named like a manifest, a runner's settings or a CI file.
pub fn may_name_commands(path: &str) -> bool {
    sources::reads(path) || Ecosystem::all().any(|one| one.detection.reads(path))
}

/// The paths, among all of a tree's, whose contents [`detect`](super::detect) reads.
pub fn wanted(paths: &[String]) -> Vec<String> {
    let tools = KnownToolchain::all();
    let mut samples = BTreeMap::<&str, usize>::new();
    let mut wanted: Vec<(bool, &String)> = Vec::new();
    for path in paths.iter().filter(|path| !files::is_vendored(path)) {
        if may_name_commands(path) || stated::reads(path, &tools) {
            wanted.push((false, path));
        } else if Ecosystem::all().any(|one| (one.detection.samples)(path)) {
            let taken = samples.entry(files::parent(path)).or_default();
            *taken += 1;
            wanted.extend((*taken <= SAMPLES_PER_FOLDER).then_some((true, path)));
        }
    }
    wanted.sort_by_key(|(sample, path)| (path.matches('/').count(), *sample));
    wanted.into_iter().take(MAX_FILES_READ).map(|(_, path)| path.clone()).collect()
}
