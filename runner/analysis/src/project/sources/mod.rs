//! What a project says of itself outside its manifests: task runners, CI files and commit hooks.

mod ci;
pub mod ini;
mod pre_commit;
mod tasks;
mod yaml;

pub use pre_commit::Hook;
pub use tasks::Tasks;

use super::files::Folder;
use super::step::Step;

pub fn reads(path: &str) -> bool {
    ci::reads(path) || tasks::reads(path) || path == pre_commit::FILE
}

pub struct Sources {
    /// The folder's Makefile, or else its justfile.
    pub tasks: Option<Tasks>,
    /// What CI runs in the folder.
    pub ci: Vec<Step>,
    pub hooks: Vec<Hook>,
    /// The steps of the tasks, then those of CI.
    steps: Vec<Step>,
}

impl Sources {
    pub fn read(folder: Folder) -> Self {
        let (tasks, ci) = (Tasks::read(folder), ci::steps(folder));
        let steps = tasks.iter().flat_map(Tasks::steps).chain(ci.iter().cloned()).collect();
        Self { tasks, ci, hooks: pre_commit::hooks(folder.root()), steps }
    }

    /// Each step that runs a program, with the words after it.
    pub fn uses<'a>(
        &'a self,
        program: &'a str,
        subcommand: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a Step, &'a [String])> {
        self.steps.iter().filter_map(move |step| Some((step, step.runs(program, subcommand)?)))
    }

    pub fn hook(&self, ids: &[&str]) -> Option<&Hook> {
        self.hooks.iter().find(|hook| ids.contains(&hook.id.as_str()))
    }

    /// The file that shows that the project uses a tool, from the repository's root.
    pub fn evidence(&self, program: &str, subcommand: Option<&str>) -> Option<String> {
        let step = self.uses(program, subcommand).next().map(|(step, _)| step.source.clone());
        step.or_else(|| self.hook(&[subcommand.unwrap_or(program)]).map(|hook| hook.source.to_owned()))
    }
}
