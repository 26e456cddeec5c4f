//! The targets of a Makefile, or the recipes of a justfile.

use regex::regex;

use crate::project::bash;
use crate::project::files::{Folder, file_name};
use crate::project::step::{Purpose, Step, names_a_side_task};

const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const JUSTFILES: [&str; 3] = ["justfile", "Justfile", ".justfile"];
const TEST_TASKS: [&str; 7] = ["test", "tests", "check", "unittest", "unit-test", "test-unit", "unit"];

pub fn reads(path: &str) -> bool {
    MAKEFILES.contains(&file_name(path)) || JUSTFILES.contains(&file_name(path))
}

pub struct Tasks {
    /// From the repository's root.
    pub source: String,
    is_make: bool,
    tasks: Vec<Task>,
    /// The names of test tasks that a folder has too, so that make may take them for done.
    shadowed: Vec<&'static str>,
}

struct Task {
    name: String,
    needs: Vec<String>,
    steps: Vec<Step>,
}

impl Tasks {
    pub fn read(folder: Folder) -> Option<Self> {
        let name = folder.first(&MAKEFILES).or_else(|| folder.first(&JUSTFILES))?;
        let (source, is_make) = (folder.path(name), MAKEFILES.contains(&name));
        let mut tasks: Vec<Task> = Vec::new();
        let mut current = 0;
        for line in folder.text(name).replace("\r\n", "\n").replace("\\\n", " ").lines() {
            if line.starts_with('\t') || !is_make && line.starts_with(' ') {
                let steps = Step::all(line.trim_start().trim_start_matches(['@', '-', '+']), &source);
                tasks[current..].iter_mut().for_each(|task| task.steps.extend(steps.clone()));
            } else if let Some(rule) =
                regex!(r"^@?([^\s:=#][^:=#]*)::?($|[^=:][^#;=]*|)(#.*|;.*)?$").captures(line)
            {
                current = tasks.len();
                let needs: Vec<_> = rule[2].split_whitespace().map(str::to_owned).collect();
                // In a justfile, the words after the first are parameters.
                let names = rule[1].split_whitespace().take(if is_make { 8 } else { 1 });
                let steps = rule.get(3).and_then(|rest| rest.as_str().strip_prefix(';')).unwrap_or("");
                let task = |name: &str| Task {
                    name: name.into(),
                    needs: needs.clone(),
                    steps: Step::all(steps, &source),
                };
                tasks.extend(names.map(task));
            }
        }
        let is_folder = |name: &&str| {
            folder.paths().any(|path| path.split_once('/').is_some_and(|(top, _)| top == *name))
        };
        Some(Self { source, is_make, tasks, shadowed: TEST_TASKS.into_iter().filter(is_folder).collect() })
    }

    /// Every step, those of the test task first.
    pub fn steps(&self) -> Vec<Step> {
        let tested = self.test_task().map(|task| self.reached(task)).unwrap_or_default();
        tested.into_iter().chain(&self.tasks).flat_map(|task| task.steps.iter().cloned()).collect()
    }

    /// The steps that testing runs, less lint and downloads.
    pub fn test_steps(&self) -> Vec<&Step> {
        let reached = self.test_task().map(|task| self.reached(task)).unwrap_or_default();
        reached.into_iter().flat_map(|task| &task.steps).filter(|step| !is_aside(step)).collect()
    }

    /// Runs the tests, without the prerequisites and steps that lint or download.
    pub fn test_command(&self) -> Option<String> {
        let task = self.test_task()?;
        let reached = self.reached(task);
        let steps = self.test_steps();
        let mixed = reached.iter().flat_map(|task| &task.steps).any(is_aside);
        // just may not be installed, and make cannot leave out one line of a recipe.
        let plain = steps.iter().all(|step| step.stands_alone() && step.words[0] != "cd");
        if (mixed || !self.is_make) && plain && !steps.is_empty() {
            return Some(bash::chain(steps.iter().map(|step| &step.text)));
        }
        if !self.is_make {
            return Some(format!("just {}", task.name));
        }
        let left_out = reached.iter().flat_map(|task| &task.needs).filter(|name| self.is_aside(name));
        let left_out: String = left_out.map(|name| format!("-o {} ", bash::quote(name))).collect();
        let is_phony = self.tasks.iter().any(|rule| rule.name == ".PHONY" && rule.needs.contains(&task.name));
        let phony = if self.shadowed.contains(&task.name.as_str()) && !is_phony {
            format!("--eval '.PHONY: {}' ", task.name)
        } else {
            String::new()
        };
        Some(format!("make -k {phony}{left_out}{}", task.name))
    }

    /// Runs the first of these tasks that exists and downloads nothing.
    pub fn command(&self, names: &[&str]) -> Option<String> {
        let task = names.iter().find_map(|name| self.task(name))?;
        if task
            .steps
            .iter()
            .any(|step| step.purpose() == Purpose::Network || step.after("pre-commit").is_some())
        {
            return None;
        }
        if self.is_make {
            return Some(format!("make {}", task.name));
        }
        let plain =
            task.needs.is_empty() && !task.steps.is_empty() && task.steps.iter().all(Step::stands_alone);
        Some(if plain {
            bash::chain(task.steps.iter().map(|step| &step.text))
        } else {
            format!("just {}", task.name)
        })
    }

    fn task(&self, name: &str) -> Option<&Task> {
        let mut named = self.tasks.iter().filter(|task| task.name == name);
        named.clone().find(|task| !task.steps.is_empty()).or_else(|| named.next())
    }

    fn test_task(&self) -> Option<&Task> {
        // `check` often only lints.
        let tests = |task: &&Task| {
            let builds = task.needs.iter().any(|name| !self.is_aside(name));
            builds || task.steps.iter().any(|step| !is_aside(step))
        };
        TEST_TASKS.iter().filter_map(|name| self.task(name)).find(tests)
    }

    /// A task after its prerequisites, less those that lint or download.
    fn reached<'a>(&'a self, task: &'a Task) -> Vec<&'a Task> {
        let mut found = vec![task];
        let mut next = 0;
        while let Some(task) = found.get(next).filter(|_| next < 64) {
            let needs = task.needs.iter().rev().filter(|name| !self.is_aside(name));
            for need in needs.filter_map(|name| self.task(name)).collect::<Vec<_>>() {
                if !found.iter().any(|known| known.name == need.name) {
                    found.push(need);
                }
            }
            next += 1;
        }
        found.reverse();
        found
    }

    fn is_aside(&self, name: &str) -> bool {
        self.task(name).is_some_and(|task| {
            let tests = task.steps.iter().any(|step| step.purpose() == Purpose::Test);
            let only_aside = !task.steps.is_empty() && task.steps.iter().all(is_aside);
            only_aside
                || !tests && !name.contains(['.', '/']) && !name.contains("test") && names_a_side_task(name)
        })
    }
}

fn is_aside(step: &Step) -> bool {
    matches!(step.purpose(), Purpose::Lint | Purpose::Network)
}
