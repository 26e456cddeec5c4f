//! Which tests pytest is asked for: all that the project's own commands select, without reports or coverage.

use std::collections::BTreeSet;
use std::path::Path;

use globset::GlobBuilder;
use regex::regex;

use crate::project::bash;
use crate::project::files::Folder;
use crate::project::plan::add_new;

#[derive(Default)]
struct Selection<'a> {
    /// Each with its value.
    options: Vec<Vec<&'a str>>,
    paths: Vec<&'a str>,
}

impl<'a> Selection<'a> {
    fn read(folder: Folder, words: &'a [String]) -> Self {
        let mut selection = Self::default();
        let mut words = words.iter().map(String::as_str).peekable();
        while let Some(word) = words.next() {
            let path = word.trim_start_matches("./").trim_end_matches('/');
            if matches!(word, "-m" | "--ignore" | "--deselect" | "--ds") {
                let value = words.next().filter(|value| !value.contains(['$', '{']));
                selection.options.extend(value.map(|value| vec![word, value]));
            } else if regex!(r"^--(doctest-modules|(doctest-glob|ignore|deselect|ds|import-mode)=[^${]+)$")
                .is_match(word)
            {
                selection.options.push(vec![word]);
            } else if regex!(r"^(--cov(-config|-report)?|--rootdir|--junit-?xml|-[cpko])$").is_match(word) {
                words.next_if(|value| !value.starts_with('-'));
            } else if folder.has(path) || folder.has_folder(path) {
                selection.paths.push(path);
            }
        }
        selection
    }

    /// It picks out tests that need a network or a server, or that only measure.
    fn is_special(&self) -> bool {
        let special = regex!(
            r"(?i)(^|[/_. ])(integration|e2e|network|online|remote|bench(marks?)?|perf(ormance)?|fuzz)($|[/_. ])"
        );
        let marks = self.options.iter().filter(|option| option[0] == "-m").map(|option| option[1]);
        let by_mark =
            marks.filter(|mark| !regex!(r"\b(not|or)\b").is_match(mark)).any(|mark| special.is_match(mark));
        by_mark || !self.paths.is_empty() && self.paths.iter().all(|path| special.is_match(path))
    }

    /// What either selects.
    fn or(mut self, other: Self) -> Self {
        let narrows = |option: &[&str]| regex!(r"^(-m|--ignore|--deselect)\b").is_match(option[0]);
        self.options.retain(|option| !narrows(option) || other.options.contains(option));
        add_new(
            &mut self.options,
            other.options.into_iter().filter(|it| it[0].starts_with("--doctest")).collect(),
        );
        if self.paths.is_empty() || other.paths.is_empty() {
            self.paths.clear();
        } else {
            add_new(&mut self.paths, other.paths);
        }
        // Given both, pytest would run only the inner one.
        let all = self.paths.clone();
        self.paths.retain(|path| {
            !all.iter().any(|outer| Path::new(path).parent().is_some_and(|it| it.starts_with(outer)))
        });
        self
    }
}

/// Where pytest looks when it is given no path.
pub fn testpaths(settings: &str) -> impl Iterator<Item = &str> {
    let listed = regex!(r"testpaths\s*=[ \t]*(\[[^\]]*|.*(?:\n[ \t]+.*)*)").captures(settings);
    let listed = listed.map_or("", |listed| listed.extract::<1>().1[0]);
    let words = regex!(r"#.*|[\w./*-]+").find_iter(listed).map(|word| word.as_str());
    words.filter(|word| !word.starts_with('#')).map(|path| path.trim_start_matches("./"))
}

/// The files and folders that one of `testpaths` stands for.
fn expand<'a>(folder: Folder<'a>, pattern: &str) -> BTreeSet<&'a str> {
    let Ok(glob) = GlobBuilder::new(pattern.trim_end_matches('/')).literal_separator(true).build() else {
        return BTreeSet::new();
    };
    let glob = glob.compile_matcher();
    let all = folder.paths().flat_map(|path| Path::new(path).ancestors());
    all.filter(|path| glob.is_match(path)).filter_map(Path::to_str).filter(|path| !path.is_empty()).collect()
}

/// `uses` are the arguments of each pytest command in the project's own files.
pub fn arguments<'a>(
    folder: Folder<'a>,
    uses: impl Iterator<Item = &'a [String]>,
    settings: &'a str,
    files: &[&'a str],
) -> String {
    let (special, usual): (Vec<_>, Vec<_>) =
        uses.map(|words| Selection::read(folder, words)).partition(Selection::is_special);
    let mut chosen = if usual.is_empty() { special } else { usual };
    if chosen.iter().any(|one| !one.paths.is_empty()) {
        for pathless in chosen.iter_mut().filter(|one| one.paths.is_empty()) {
            pathless.paths.extend(testpaths(settings).flat_map(|pattern| expand(folder, pattern)));
        }
    }
    let Selection { options, mut paths } = chosen.into_iter().reduce(Selection::or).unwrap_or_default();
    let mut options = options.concat();
    if paths.is_empty()
        && !settings.contains("testpaths")
        && !settings.contains("--doctest")
        && !options.contains(&"--doctest-modules")
    {
        // pytest would miss `test.py` and `tests.py`, and would wander into examples and other projects.
        let tops: BTreeSet<_> = files.iter().map(|path| path.split('/').next().unwrap_or(path)).collect();
        let by_default = |top: &&str| regex!(r"^test_.*\.py$|_test\.py$").is_match(top);
        if !tops.iter().any(by_default) {
            paths.extend(
                tops.into_iter()
                    .filter(|top| !top.ends_with(".py") || matches!(*top, "test.py" | "tests.py")),
            );
        }
    }
    if regex!(r#"[\s"'](-x|--exitfirst|--maxfail)\b"#).is_match(settings) {
        options.push("--maxfail=0");
    }
    options
        .into_iter()
        .map(bash::quote)
        .chain(paths.into_iter().map(bash::path))
        .map(|word| format!(" {word}"))
        .collect()
}
