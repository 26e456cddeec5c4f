//! What CI's jobs set up before their checks, and what those checks start.

use regex::regex;

use super::requirement::JobVersions;
use super::{KnownToolchain, SystemPackage, Version, stated};
use crate::project::plan::add_new;
use crate::project::scripts::{ProgramKind, ResolvedCommand};
use crate::project::sources::ci::SetupAction;

/// A toolchain, a version of it as CI writes it, and the file that does.
type WrittenVersion = (&'static KnownToolchain, String, String);

/// What the chosen jobs and checks need of the machine.
#[derive(Default)]
pub struct MachineNeeds {
    /// The toolchains that some job or check needs.
    pub(super) tools: Vec<&'static KnownToolchain>,
    /// Each job's versions, and whether it runs tests.
    jobs: Vec<(Vec<WrittenVersion>, bool)>,
    pub(super) packages: Vec<SystemPackage>,
}

/// The steps of a job that prepare its machine.
#[derive(Clone, Default)]
pub struct JobPreparation {
    pub source: String,
    /// The actions of every leg of its matrix.
    pub actions: Vec<SetupAction>,
    /// The commands that a sandbox cannot run, such as apt's.
    pub commands: Vec<String>,
}

impl MachineNeeds {
    pub(super) fn versions_of(&self, tool: &KnownToolchain) -> Vec<JobVersions> {
        // `3.x` means the newest, as `stable` does.
        let is_vague = |pin: Version| tool.line_parts > 1 && pin == pin.cut(1);
        let of_job = |(versions, has_tests): &(Vec<(&KnownToolchain, String, String)>, bool)| {
            let own = versions.iter().filter(|(its, ..)| *its == tool);
            let legs = own.map(|(_, text, source)| stated::named(tool, text, source));
            let legs = legs.map(|leg| leg.filter(|leg| !leg.pin.is_some_and(is_vague))).collect();
            JobVersions { legs, has_tests: *has_tests }
        };
        self.jobs.iter().map(of_job).collect()
    }

    pub fn by_job(&mut self, job: &JobPreparation, checks: &[ResolvedCommand], has_tests: bool) {
        let mut legs = Vec::new();
        let source = &job.source;
        let words: Vec<_> =
            checks.iter().flat_map(|check| &check.texts).flat_map(|text| text.split(' ')).collect();
        for action in &job.actions {
            let (name, reference) = action.uses.split_once('@').unwrap_or((&action.uses, ""));
            let subject =
                regex!(r"(?i)(?:setup|install)-([a-z0-9-]+?)(?:-action)?$|/([a-z0-9]+)-(?:setup|toolchain)")
                    .captures(name)
                    .and_then(|found| Some(found.get(1).or(found.get(2))?.as_str().to_lowercase()))
                    .or_else(|| (name == "actions-rs/toolchain").then(|| "rust".to_owned()))
                    .unwrap_or_default();
            let tool = KnownToolchain::named(subject.trim_end_matches("-toolchain"));
            add_new(&mut self.tools, tool.into_iter().collect());
            let mut versions: Vec<_> = (action.with.iter())
                .filter_map(|(key, value)| {
                    Some((KnownToolchain::named(key.strip_suffix("-version")?)?, value.as_str()))
                })
                .collect();
            if let Some(rust) = tool.filter(|tool| tool.name == "rust") {
                // One action has a branch for each version, and the others have tags of their own.
                let branch = if name.starts_with("dtolnay/") { reference } else { "stable" };
                versions.push((rust, action.with.get("toolchain").map_or(branch, String::as_str)));
            }
            for (tool, list) in versions {
                // Of several, the last is the one on `PATH`.
                let last = list.lines().rfind(|line| !line.trim().is_empty());
                legs.extend(last.map(|version| (tool, version.to_owned(), source.clone())));
            }
            let listed = ["tool", "crate"].iter().filter_map(|key| action.with.get(*key)).map(String::as_str);
            let names =
                listed.flat_map(|list| list.split([',', '\n', ' '])).chain([subject.as_str(), reference]);
            for name in names
                .filter_map(|name| name.split('@').next())
                .filter(|name| KnownToolchain::named(name).is_none())
            {
                // An action's name is a guess at a program's, which a check must bear out.
                let subcommand = name.trim_start_matches("cargo-");
                let is_subcommand = words.windows(2).any(|pair| pair == ["cargo", subcommand]);
                let program = if is_subcommand { format!("cargo-{subcommand}") } else { name.to_owned() };
                if is_subcommand || checks.iter().flat_map(started).any(|started| started == name) {
                    add_new(
                        &mut self.packages,
                        SystemPackage::program(&program, source).into_iter().collect(),
                    );
                }
            }
        }
        self.jobs.push((legs, has_tests));
        self.packages
            .extend(job.commands.iter().flat_map(|command| SystemPackage::installed_by(command, source)));
    }

    pub fn by_check(&mut self, check: &ResolvedCommand) {
        started(check).for_each(|program| self.by_program(program, check.check.source.as_data()));
    }

    pub(super) fn by_program(&mut self, program: &str, source: &str) {
        add_new(
            &mut self.tools,
            KnownToolchain::all().into_iter().filter(|tool| tool.programs.contains(&program)).collect(),
        );
        self.packages.extend(SystemPackage::usual(program, source));
    }
}

fn started(check: &ResolvedCommand) -> impl Iterator<Item = &str> {
    let programs = check
        .programs
        .iter()
        .filter(|program| !matches!(program.kind, ProgramKind::System | ProgramKind::Upload));
    let names = programs.flat_map(|program| program.wrappers.iter().chain([&program.name]));
    names.filter_map(|name| name.split(' ').next())
}
