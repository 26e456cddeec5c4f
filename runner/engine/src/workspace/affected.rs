//! Which of a repository's projects a change affects. One thing depends on another if it holds that one's name,
//! which errs on the side of checking too much.

use std::collections::BTreeSet;

use runner_analysis::project::{Project, Subprojects, is_code, is_prose, stem};
use runner_record::{Failure, TreeId};

use crate::git::{Repo, TreeEntry};

/// A search for more would be slow, and would find nearly everything.
const MAX_WORDS: usize = 200;

/// The paths that differ between two trees, and the folders of the projects that hold them or depend on them.
pub async fn affected_paths(
    repo: &Repo,
    parts: &Subprojects,
    base: &TreeId,
    tree: &TreeId,
) -> Result<Vec<String>, Failure> {
    let changed: Vec<_> = repo.differences(base, tree).await?.iter().map(|(path, _)| path.lossy()).collect();
    let old = repo.entries(base).await?;
    let mut search = Dependents { parts, affected: BTreeSet::new(), words: BTreeSet::new() };
    for path in &changed {
        let is_outside = parts.owner(path).is_none();
        search.take(|it| it.scripts.contains(path) || is_outside && it.is_usual && it.may_inherit(path));
        search.take_file(path, TreeEntry::find(&old, path.as_bytes()).is_some());
    }
    let mut searched = BTreeSet::new();
    while search.words.len() > searched.len() && search.affected.len() < parts.projects.len() {
        let new: Vec<_> = search.words.difference(&searched).cloned().collect();
        let found = if new.len() > MAX_WORDS { None } else { repo.files_naming(tree, &new).await? };
        let Some(found) = found else {
            search.take(|project| project.is_usual);
            break;
        };
        searched.extend(new);
        for path in found.iter().filter(|path| !is_prose(path)) {
            search.take(|project| project.scripts.contains(path));
            if parts.owner(path).is_some() || is_code(path) {
                search.take_file(path, true);
            }
        }
    }
    Ok(search.affected.into_iter().chain(changed).collect())
}

/// A search for the projects that depend on a change.
struct Dependents<'a> {
    parts: &'a Subprojects,
    affected: BTreeSet<String>,
    /// What a file that depends on the change may hold.
    words: BTreeSet<String>,
}

impl Dependents<'_> {
    fn take(&mut self, is_affected: impl Fn(&Project) -> bool) {
        for project in self.parts.projects.iter().filter(|project| is_affected(project)) {
            if self.affected.insert(project.dir.clone()) {
                self.words.extend(project.names.iter().cloned());
            }
        }
    }

    /// Nothing that is unchanged can name a new file.
    fn take_file(&mut self, path: &str, is_old: bool) {
        if self.parts.owner(path).is_some() {
            return self.take(|project| project.holds(path));
        }
        self.words.extend(path.split_once('/').map(|(top, _)| top.to_owned()));
        self.words.extend(is_old.then(|| stem(path).to_owned()));
        self.words.extend(self.parts.root.iter().flatten().filter(|_| !is_prose(path)).cloned());
    }
}

/// `paths`, and the projects that theirs or the root's own may need to have installed.
pub async fn with_dependencies(
    repo: &Repo,
    parts: &Subprojects,
    tree: &TreeId,
    mut paths: Vec<String>,
) -> Result<Vec<String>, Failure> {
    let is_in = |project: &Project, paths: &[String]| paths.iter().any(|path| project.holds(path));
    let mut others = Vec::new();
    for project in parts.projects.iter().filter(|project| project.is_usual && !is_in(project, &paths)) {
        others.push((project, repo.files_naming(tree, &project.names).await?));
    }
    loop {
        let needs_it = |file: &String| match parts.owner(file) {
            _ if is_prose(file) => false,
            Some(owner) => is_in(owner, &paths),
            None => parts.root.is_some() && !file.starts_with('.'),
        };
        let is_needed = |found: &Option<Vec<String>>| found.as_ref().is_none_or(|it| it.iter().any(needs_it));
        let Some(at) = others.iter().position(|(_, found)| is_needed(found)) else { return Ok(paths) };
        paths.push(others.swap_remove(at).0.dir.clone());
    }
}
