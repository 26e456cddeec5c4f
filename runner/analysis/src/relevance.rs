//! Choosing which of a large repository's files to list for a model: those that the report points to come first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use regex::regex;

const MAX_FILES: usize = 150;
/// A folder of fixtures would otherwise crowd the source out.
const MAX_IN_FOLDER: usize = 20;
/// The rest of the list shows the repository's top levels.
const MAX_POINTED_TO: usize = 90;
const MAX_FOLDERS: usize = 40;
const MAX_IDENTIFIERS: usize = 8;

/// Some of a repository's files, and how many more each folder holds.
#[derive(Debug, PartialEq, Eq)]
pub struct FileListing<'a> {
    pub files: Vec<&'a str>,
    /// The folders that hold most of the files that are left out.
    pub more: Vec<(&'a str, usize)>,
}

pub fn fits_in_a_listing(paths: &[String]) -> bool {
    paths.len() <= MAX_FILES
}

/// The words of `text` that look like names from code, and so are worth a search of the files.
pub fn identifiers(text: &str) -> Vec<String> {
    let names = regex!(r"\b(\w*[A-Za-z]_[A-Za-z]\w*|[A-Za-z]*[a-z][A-Z]\w*)\b|`([A-Za-z][\w-]{3,})[`(]");
    let mut seen = HashSet::new();
    (names.captures_iter(text))
        .filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()))
        .filter(|name| seen.insert(*name))
        .take(MAX_IDENTIFIERS)
        .map(str::to_owned)
        .collect()
}

/// `holders` are, for each of the [`identifiers`] in `text`, the files that hold it.
pub fn list_files<'a>(paths: &'a [String], text: &str, holders: &[Vec<String>]) -> FileListing<'a> {
    let scores = scores(paths, text, holders);
    let mut best_in_folder = HashMap::<_, u64>::new();
    for (path, score) in &scores {
        best_in_folder.entry(folder(path)).and_modify(|best| *best = *score.max(best)).or_insert(*score);
    }
    // A file's neighbours share in its score, since the cause is often beside the symptom.
    let score =
        |path: &str| scores.get(path).unwrap_or(&0) + best_in_folder.get(folder(path)).unwrap_or(&0) / 2;
    let mut shallow: Vec<_> = paths.iter().map(String::as_str).collect();
    shallow.sort_by_key(|path| (path.starts_with('.'), path.matches('/').count()));
    let mut pointed_to: Vec<_> = shallow.iter().copied().filter(|path| score(path) > 0).collect();
    pointed_to.sort_by_key(|path| Reverse(score(path)));

    let (mut files, mut in_folder) = (BTreeSet::new(), HashMap::<_, usize>::new());
    for (candidates, limit) in [(pointed_to, MAX_POINTED_TO), (shallow, MAX_FILES)] {
        for path in candidates {
            let count = in_folder.entry(folder(path)).or_default();
            let has_room = *count < MAX_IN_FOLDER || folder(path).is_empty() || fits_in_a_listing(paths);
            if files.len() < limit && has_room && files.insert(path) {
                *count += 1;
            }
        }
    }
    let mut more = BTreeMap::<_, usize>::new();
    for path in paths.iter().filter(|path| !files.contains(path.as_str())) {
        let end = path.match_indices('/').take(2).last().map_or(0, |(at, _)| at);
        *more.entry(&path[..end]).or_default() += 1;
    }
    let mut more: Vec<_> = more.into_iter().collect();
    more.sort_by_key(|(_, count)| Reverse(*count));
    more.truncate(MAX_FOLDERS);
    more.sort_unstable();
    FileListing { files: files.into_iter().collect(), more }
}

/// Each word of the report gives one point in all, shared among the files that have it in their path or text. So a
/// rare word counts for much, and a common one for next to nothing.
fn scores<'a>(paths: &'a [String], text: &'a str, holders: &'a [Vec<String>]) -> HashMap<&'a str, u64> {
    const POINT: u64 = 1_000_000;
    let reported: HashSet<_> = words(text).collect();
    let mut by_word = HashMap::<_, Vec<&str>>::new();
    for path in paths {
        let without_extension = path.rsplit_once('.').map_or(path.as_str(), |(stem, _)| stem);
        for word in words(without_extension).filter(|word| reported.contains(word)).collect::<HashSet<_>>() {
            by_word.entry(word).or_default().push(path);
        }
    }
    let by_text = holders.iter().map(|files| files.iter().map(String::as_str).collect());
    let mut scores = HashMap::new();
    for files in by_word.into_values().chain(by_text) {
        files.iter().for_each(|path| *scores.entry(*path).or_default() += POINT / files.len() as u64);
    }
    scores
}

/// In lower case and in the singular, with `camelCase` and `snake_case` taken apart.
fn words(text: &str) -> impl Iterator<Item = String> {
    let found = regex!(r"[A-Z]?[a-z][a-z0-9]+|[A-Z][A-Z0-9]+").find_iter(text);
    found
        .map(|word| word.as_str().to_lowercase().trim_end_matches('s').to_owned())
        .filter(|word| word.len() > 2)
}

fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn large() -> Vec<String> {
        let filler = (0..700).map(|n| format!("task/t{}/file{n}.yaml", n % 70));
        let deep =
            ["x/y/z/git-clone/step.yaml", "x/y/z/git-clone/notes.md", "x/y/w/deep/util.py", "README.md"];
        filler.chain(deep.map(String::from)).collect()
    }

    #[test]
    fn a_deep_folder_is_listed_once_the_report_points_to_it() {
        let paths = large();
        let listed = |text, holders: &[_], path| list_files(&paths, text, holders).files.contains(&path);
        assert!(!listed("It crashes", &[], "x/y/z/git-clone/step.yaml"));
        assert!(listed("The task gitClone crashes", &[], "x/y/z/git-clone/step.yaml"));
        assert!(listed("A step crashes", &[], "x/y/z/git-clone/notes.md"));
        assert!(listed("It crashes", &[vec!["x/y/w/deep/util.py".into()]], "x/y/w/deep/util.py"));
        assert!(listed("The task gitClone crashes", &[], "README.md"));
    }

    #[test]
    fn what_is_left_out_is_counted_by_folder() {
        let paths: Vec<_> = (0..200).map(|n| format!("a/b/c/{n}")).collect();
        assert_eq!(list_files(&paths, "", &[]).more, [("a/b", 180)]);
        assert_eq!(list_files(&paths[..150], "", &[]).more, []);
    }

    #[test]
    fn names_from_code_are_told_from_prose() {
        let text = "Calling `mean()` or parse_date gives a TypeError, as parse_date did in `v2`.";
        assert_eq!(identifiers(text), ["mean", "parse_date", "TypeError"]);
    }
}
