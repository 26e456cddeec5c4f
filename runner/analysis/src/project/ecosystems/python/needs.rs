//! What must be installed for a project's tests to run.

use regex::regex;

use super::declared::Declared;
use super::lock::Lock;
use super::runner::Suite;
use super::sessions::Session;
use super::{PIP, requirement};
use crate::project::files::Folder;
use crate::project::plan::add_new;
use crate::project::{Need, bash};

#[derive(Default)]
pub struct Needs {
    files: Vec<String>,
    extras: Vec<String>,
    packages: Vec<String>,
    /// The project's own, which installing it brings in.
    dependencies: Vec<String>,
    session: Option<&'static str>,
}

pub fn is_requirements_file(path: &str) -> bool {
    regex!(r"(^|/)([\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.txt$").is_match(path)
}

impl Needs {
    /// What is listed for tests. Failing that, what is listed for development.
    pub fn work_out(folder: Folder, declared: &Declared, session: &Session, suite: Option<&Suite>) -> Self {
        let mut needs = Self { dependencies: declared.dependencies.clone(), ..Self::default() };
        needs.add_pip_arguments(folder, &session.install);
        add_new(
            &mut needs.extras,
            session.extras.iter().filter(|name| !name.contains('{')).cloned().collect(),
        );
        for group in session.groups.iter().filter_map(|name| declared.groups.get(name)) {
            needs.add_packages(group);
        }
        needs.session = needs.lists_any().then_some(session.file);
        needs.add_lists(folder, declared, regex!(r"(?i)^(unit[-_]?)?test(s|ing)?$"));
        if !needs.lists_any() {
            needs.add_lists(folder, declared, regex!(r"(?i)^(dev|devel|develop|development|ci)$"));
        }
        if lists_something(folder.text("requirements.txt"))
            && (!declared.installable || declared.dependencies.is_empty())
        {
            add_new(&mut needs.files, vec!["requirements.txt".to_owned()]);
        }
        needs.add_packages(suite.map(|suite| suite.plugins.as_slice()).unwrap_or_default());
        needs
    }

    /// Nothing but pytest is needed, in any version.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
            && self.extras.is_empty()
            && self.dependencies.is_empty()
            && self.packages.iter().all(|one| one == "pytest")
    }

    /// The files that this came from, from the repository's root.
    pub fn sources(&self, folder: Folder) -> Vec<String> {
        let lock = folder.first(&super::lock::FILES);
        self.session
            .into_iter()
            .chain(self.files.iter().map(String::as_str))
            .chain(lock)
            .map(|name| folder.path(name))
            .collect()
    }

    /// The commands, in order.
    pub fn install(&self, folder: Folder, declared: &Declared, with_pytest: bool) -> Vec<(String, Need)> {
        // One at a time, since pip takes nothing unhashed beside a file with hashes.
        let from_file = |file: &String| (format!("{PIP} -r {}", bash::path(file)), Need::Optional);
        let mut commands: Vec<_> = self.files.iter().map(from_file).collect();

        let mut packages = self.packages.clone();
        if with_pytest && !packages.iter().any(|one| requirement::name(one) == "pytest") {
            packages.push("pytest".to_owned());
        }
        let of_extras = self.extras.iter().filter_map(|name| declared.extras.get(name)).flatten();
        let listed: Vec<_> = self.dependencies.iter().chain(of_extras).chain(&packages).cloned().collect();
        let locked = Lock::read(folder).reached_from(&listed);
        let local = |requirement: &String| {
            locked.local.iter().any(|(name, _)| *name == requirement::name(requirement))
        };
        let editable = |words: &mut Vec<String>| {
            words.extend(locked.local.iter().flat_map(|(_, dir)| ["-e".to_owned(), dir.clone()]))
        };

        let mut attempts = Vec::new();
        if declared.installable {
            let extras =
                if self.extras.is_empty() { String::new() } else { format!("[{}]", self.extras.join(",")) };
            let mut words = vec!["-e".to_owned(), format!(".{extras}")];
            editable(&mut words);
            words.extend(packages.iter().filter(|one| !local(one)).cloned());
            attempts.push(format!("{PIP} {}", bash::words(words)));
        }
        // A project that is no package, or whose layout no backend can build, still runs from its tree.
        if !declared.must_be_built {
            let mut words: Vec<_> = listed.iter().filter(|one| !local(one)).cloned().collect();
            editable(&mut words);
            let install = (!words.is_empty()).then(|| format!(" && {PIP} {}", bash::words(words)));
            attempts.push(format!("{{ {}{}; }}", super::put_on_path(folder), install.unwrap_or_default()));
        }
        if let Some(first) = attempts.first().filter(|first| !locked.pins.is_empty() && first.contains(PIP)) {
            // Old pins may have no build for this Python.
            let pinned = format!("{PIP} -c <(printf '%s\\n' {})", bash::words(&locked.pins));
            attempts.insert(0, first.replacen(PIP, &pinned, 1));
        }
        commands.push((attempts.join(" || "), Need::Required));
        commands
    }

    fn lists_any(&self) -> bool {
        !self.files.is_empty() || !self.extras.is_empty() || !self.packages.is_empty()
    }

    /// The extras, groups and requirements files with such a name.
    fn add_lists(&mut self, folder: Folder, declared: &Declared, name: &regex::Regex) {
        for (extra, listed) in declared.extras.iter().filter(|(extra, _)| name.is_match(extra)) {
            // By name if it can be taken whole, since it may refer to the project's other extras.
            if listed.iter().any(|one| is_tooling(one)) && !listed.iter().any(|one| one.contains('[')) {
                self.add_packages(listed);
            } else {
                add_new(&mut self.extras, vec![extra.clone()]);
            }
        }
        declared
            .groups
            .iter()
            .filter(|(group, _)| name.is_match(group))
            .for_each(|(_, listed)| self.add_packages(listed));
        let purpose = |path: &str| {
            regex!(r"requirements|\.txt$").replace_all(path, "").trim_matches(['-', '_', '.', '/']).to_owned()
        };
        let files = folder.paths().filter(|path| is_requirements_file(path) && name.is_match(&purpose(path)));
        add_new(
            &mut self.files,
            files.filter(|path| lists_something(folder.text(path))).map(str::to_owned).collect(),
        );
    }

    fn add_packages(&mut self, listed: &[String]) {
        let plain = |one: &&String| {
            one.starts_with(char::is_alphanumeric) && !one.contains("://") && !is_tooling(one)
        };
        add_new(&mut self.packages, listed.iter().filter(plain).cloned().collect());
    }

    fn add_pip_arguments(&mut self, folder: Folder, arguments: &[String]) {
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            if let Some(extras) = regex!(r"^(?:-e)?\./?\[(.*)\]$").captures(word) {
                add_new(&mut self.extras, extras[1].split(',').map(|name| name.trim().to_owned()).collect());
            } else if matches!(word.as_str(), "-r" | "--requirement") {
                let file = words.next().map(|file| file.trim_start_matches("./").to_owned());
                add_new(&mut self.files, file.filter(|file| folder.has(file)).into_iter().collect());
            } else if matches!(word.as_str(), "-c" | "--constraint" | "--group" | "-i" | "--index-url" | "-f")
            {
                words.next();
            } else if !word.contains('/') {
                self.add_packages(std::slice::from_ref(word));
            }
        }
    }
}

fn lists_something(requirements: &str) -> bool {
    requirements.lines().any(|line| !line.trim().is_empty() && !line.trim().starts_with('#'))
}

/// Tools that share a list with the tests' needs, are slow to install, and that no test imports.
fn is_tooling(requirement: &str) -> bool {
    regex!(
        r"^(sphinx.*|furo|myst-parser|mkdocs.*|pre-commit.*|tox.*|nox|twine|pip|mypy|pyright|types-.*|ruff|black|isort|flake8.*|pylint|bandit|ipython|ipdb|jupyter.*|notebook|bump.*version|coveralls|codecov|towncrier)$"
    )
    .is_match(&requirement::name(requirement))
}
