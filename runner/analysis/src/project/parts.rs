//! A repository of several projects: which holds a file or a check, and which a text is about.

use std::collections::HashSet;
use std::path::Path;

use regex::regex;

use super::files::{RepoFolder, file_name, parent};
use super::{Check, Ecosystem, Job, is_test_path};

/// A report that names more than this is no guide to what it is about.
const MAX_NAMED: usize = 200;

/// The projects that lie below a repository's root.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Subprojects {
    /// Those below the root.
    pub projects: Vec<Project>,
    /// The names of the root's own project, if it has one with tests.
    pub root: Option<Vec<String>>,
    /// The plan is for some paths alone.
    pub is_scoped: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Project {
    pub dir: String,
    /// What other code may call it.
    pub names: Vec<String>,
    /// The repository's scripts that its checks run.
    pub scripts: Vec<String>,
    /// It is tested when nothing says which projects are wanted.
    pub is_usual: bool,
    pub is_set_up: bool,
}

impl Project {
    pub fn holds(&self, path: &str) -> bool {
        Path::new(path).starts_with(&self.dir)
    }

    /// Whether a file outside every project may steer this one without being named by it, as settings do.
    pub fn may_inherit(&self, path: &str) -> bool {
        !is_prose(path)
            && (Path::new(&self.dir).starts_with(parent(path))
                || path.starts_with('.')
                || super::may_name_commands(path))
    }
}

impl Subprojects {
    /// The innermost project that holds `path`.
    pub fn owner(&self, path: &str) -> Option<&Project> {
        self.projects.iter().filter(|project| project.holds(path)).max_by_key(|project| project.dir.len())
    }

    /// The project in whose folder a check does all its work.
    pub fn owner_of(&self, check: &Check) -> Option<&Project> {
        let shown = check.shown.as_data();
        let first = regex!(r#"\Acd ['"]?(?:\./)?([\w./-]+)['"]? *(&&|;|\n)"#).captures(shown);
        let moves = regex!(r"\b(cd|pushd)\b").find_iter(shown).count();
        match first {
            _ if moves == 0 => self.owner(&check.dir),
            Some(to) if moves == 1 && !to[1].contains("..") => {
                self.owner(&Path::new(&check.dir).join(&to[1]).to_string_lossy())
            }
            _ => None,
        }
    }

    /// Whether a check belongs to a project that was not wanted.
    pub(super) fn leaves_out(&self, check: &Check) -> bool {
        self.is_scoped && self.owner_of(check).is_some_and(|project| !project.is_set_up)
    }

    /// Whether all of a job's steps belong to these projects.
    pub fn is_within(&self, job: &Job, dirs: &[String]) -> bool {
        job.steps.iter().all(|step| self.owner_of(step).is_some_and(|project| dirs.contains(&project.dir)))
    }

    /// False only for a path outside every project, with no tests beside it or above it among `files`.
    pub fn may_have_tests(&self, path: &str, files: &[String]) -> bool {
        let is_near = |test: &String| {
            let subject = subject_of(test);
            Path::new(path).starts_with(subject) || Path::new(subject).starts_with(path)
        };
        !self.is_scoped
            || self.root.is_some()
            || self.owner(path).is_some()
            || files.iter().any(|file| is_test_path(file) && self.owner(file).is_none() && is_near(file))
    }

    /// The projects, folders and files that a text names.
    pub fn named_in(&self, text: &str, files: &[String]) -> Vec<String> {
        let words: HashSet<_> = (regex!(r"[\w@./-]+").find_iter(text))
            .map(|word| word.as_str().trim_start_matches("./").trim_end_matches('.'))
            .collect();
        // A traceback or a link puts more in front of a path, and a person may leave its start out.
        let ends: HashSet<_> = words.iter().flat_map(|word| endings(word)).collect();
        let is_named = |path: &str| {
            ends.contains(path) && path.contains(['/', '.'])
                || endings(path).any(|end| end.contains(['/', '.']) && words.contains(end))
        };
        let pieces: HashSet<_> = words
            .iter()
            .flat_map(|word| word.split(['/', '.']).chain([*word]))
            .map(str::to_lowercase)
            .collect();
        let projects = (self.projects.iter())
            .filter(|project| project.names.iter().any(|name| pieces.contains(&name.to_lowercase())));
        let all_folders: HashSet<_> = files.iter().flat_map(|file| folders_of(file)).collect();
        let folders = words.iter().filter(|word| word.contains('/')).map(|word| word.trim_end_matches('/'));
        let mut named: Vec<_> = folders.filter(|folder| all_folders.contains(folder)).collect();
        named.sort_unstable();
        named.extend(files.iter().map(String::as_str).filter(|file| !is_prose(file) && is_named(file)));
        let projects = projects.map(|project| project.dir.as_str());
        projects.chain(named).take(MAX_NAMED).map(str::to_owned).collect()
    }
}

pub fn is_prose(path: &str) -> bool {
    regex!(r"(?i)\.(md|markdown|rst|adoc)$|(^|/)(readme|licen[cs]e|copying|notice|authors|changes|changelog|news)(\.txt)?$")
        .is_match(path)
}

/// Whether a file may load others, and so pass a change on.
pub fn is_code(path: &str) -> bool {
    !is_test_path(path) && (Ecosystem::of_file(path).is_some() || regex!(r"\.((ba)?sh|mk)$").is_match(path))
}

/// The folder that a test file is there to test: the nearest above it that is not itself for tests.
pub(super) fn subject_of(test: &str) -> &str {
    folders_of(test).find(|folder| !is_test_path(&format!("{folder}/x"))).unwrap_or("")
}

/// The innermost first.
fn folders_of(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(move |(at, _)| &path[..at])
}

/// A path, and all that follows each of its slashes.
fn endings(path: &str) -> impl Iterator<Item = &str> {
    [path].into_iter().chain(path.match_indices('/').map(move |(at, _)| &path[at + 1..]))
}

/// The folder's own name, and those of its packages.
pub(super) fn names_of(folder: RepoFolder) -> Vec<String> {
    let mut names: Vec<_> = (Ecosystem::all().flat_map(|one| (one.detection.package_names)(folder)))
        .chain([file_name(folder.dir).to_owned()])
        .filter(|name| !name.is_empty())
        .flat_map(|name| [name.replace('-', "_"), name])
        .collect();
    names.sort();
    names.dedup();
    names
}
