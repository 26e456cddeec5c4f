//! The toolchains and system packages that a project asks for.
//!
//! Only plain names and numbers are taken from its files, so it can name no channel, URL or image.

mod asked;
mod packages;
mod stated;
mod tools;
mod version;

pub(super) use asked::{Asked, Preparation};
pub use packages::Package;
pub(super) use stated::reads;
pub use tools::{TOOLS, Tool};
pub use version::{Range, Version};

use super::ecosystems::{Offer, go::GO};
use super::files::{Files, Folder};
use super::plan::add_new;
use super::{Machine, Plan};
use stated::Stated;

const MAX_PACKAGES: usize = 24;

/// A toolchain that the project needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Want {
    pub tool: &'static Tool,
    /// The versions that serve.
    pub range: Range,
    /// The file that narrows `range`, if any does.
    pub source: Option<String>,
    /// What a version file names.
    pub pin: Option<Version>,
    /// A version manager would read a file here, whatever that says.
    pub has_version_file: bool,
    /// The lines that CI tests on.
    tested: Vec<Version>,
}

/// Completes a plan whose commands are chosen.
pub(super) fn add_to(plan: &mut Plan, files: &Files, offers: &[Offer], mut asked: Asked, machine: &Machine) {
    for step in &plan.setup {
        asked.by_program(
            step.check.shown.as_data().split(' ').next().unwrap_or(""),
            step.check.source.as_data(),
        );
    }
    let started = plan.jobs.iter().flat_map(|job| &job.steps).flat_map(|step| &step.ecosystems);
    let ecosystems: Vec<_> = plan.ecosystems.iter().chain(&plan.registries).chain(started).collect();
    for tool in TOOLS {
        let serves = |name: &str| tool.ecosystems.contains(&name);
        if asked.tools.contains(&tool) || ecosystems.iter().any(|one| serves(one.name)) {
            let own = offers.iter().filter(|offer| offer.plan.ecosystems.iter().any(|one| serves(one.name)));
            let mut folders: Vec<_> = own.map(|offer| Folder::new(files, &offer.dir)).collect();
            folders.extend(folders.is_empty().then(|| Folder::new(files, "")));
            plan.toolchains.push(Want::read(tool, &folders, &asked));
        }
    }
    for package in asked.packages {
        if plan.packages.len() < MAX_PACKAGES && plan.packages.iter().all(|known| known.name != package.name)
        {
            plan.packages.push(package);
        }
    }
    // Go fetches a newer Go as it does a module, even for a module that requires none.
    let here = machine.versions.get("go").and_then(|version| Version::find(version));
    if here.is_some() && plan.toolchains.iter().any(|want| want.tool.name == "go" && !want.is_met_by(here)) {
        add_new(&mut plan.registries, vec![GO]);
    }
}

impl Want {
    /// A version file outranks the manifests, and those outrank CI. The main project's folder comes first.
    fn read(tool: &'static Tool, folders: &[Folder], asked: &Asked) -> Self {
        let mut around = folders.iter().flat_map(|folder| folder.and_ancestors());
        let has_version_file = around.any(|at| at.first(tool.version_files).is_some());
        let pinned = folders.iter().find_map(|folder| stated::pinned(tool, *folder));
        let (pin, is_pinned) = (pinned.as_ref().and_then(|pinned| pinned.pin), pinned.is_some());
        let mut want =
            Self { tool, range: Range::any(), source: None, pin, has_version_file, tested: Vec::new() };
        let required = folders.iter().flat_map(|folder| stated::required(tool, *folder));
        pinned.into_iter().chain(required).for_each(|stated| want.narrow(stated));

        let in_ci = asked.versions.iter().filter(|(its, ..)| *its == tool);
        let in_ci = in_ci.map(|(_, text, source)| stated::named(tool, text, source));
        // `3.x` means the newest, as `stable` does.
        let is_vague = |pin: Version| tool.line_parts > 1 && pin == pin.cut(1);
        let in_ci: Vec<_> = in_ci.map(|one| one.filter(|one| !one.pin.is_some_and(is_vague))).collect();
        let lines = |stated: &Stated| stated.range.edges(tool.line_parts).min();
        want.tested = in_ci.iter().flatten().filter_map(lines).collect();
        let (Some(&oldest), Some(&newest)) = (want.tested.iter().min(), want.tested.iter().max()) else {
            return want;
        };
        // A package's `engines` is for those who use it. The tools that test it often need a newer Node.
        let is_open = want.source.is_none();
        if !is_pinned && (is_open || tool.name == "node") {
            let has_later = in_ci.iter().any(|one| one.as_ref().is_none_or(|one| one.range.is_endless()));
            let is_bounded = is_open && !has_later && tool.usual.is_some();
            let range = if is_bounded { Range::lines(oldest, newest) } else { Range::at_least(oldest) };
            let source = in_ci.into_iter().flatten().next().map(|stated| stated.source).unwrap_or_default();
            want.narrow(Stated { range, pin: None, source });
        }
        want
    }

    /// What contradicts an earlier statement is ignored.
    fn narrow(&mut self, stated: Stated) {
        if let Some(range) = self.range.and(&stated.range).filter(|range| *range != self.range) {
            self.range = range;
            if self.pin.is_none() || self.source.is_none() {
                self.source = Some(stated.source);
            }
        }
    }

    pub fn is_met_by(&self, here: Option<Version>) -> bool {
        here.is_some_and(|here| self.range.admits(here))
    }

    /// The line to install where the sandbox has `here`. `None` for the newest.
    pub fn line(&self, here: Option<Version>) -> Option<Version> {
        let (parts, usual) = (self.tool.line_parts, self.tool.usual());
        let nearest = |lines: Vec<Version>| {
            let lines = lines.into_iter().filter(|line| self.range.admits(*line));
            match here.or(usual) {
                Some(aim) => lines.min_by_key(|line| line.distance(aim)),
                None => lines.max(),
            }
        };
        let named =
            here.filter(|here| self.range.admits(*here)).or(self.pin).map(|version| version.cut(parts));
        named.or_else(|| match usual {
            None if self.range.is_endless() => None,
            _ => nearest(self.tested.clone())
                .or(usual.filter(|usual| self.range.admits(*usual)))
                .or_else(|| nearest(self.range.edges(parts).collect())),
        })
    }

    /// What to ask conda for, the best first. Projects that want one line ask alike, and so share it.
    pub fn specs(&self, here: Option<Version>) -> Vec<String> {
        let package = self.tool.package;
        let best = self.line(here).map_or(package.to_owned(), |line| format!("{package}={line}"));
        let mut specs = vec![best];
        add_new(&mut specs, vec![format!("{package}{}", self.range)]);
        // Another version is better than none.
        add_new(&mut specs, here.is_none().then(|| package.to_owned()).into_iter().collect());
        specs
    }

    /// The versions that serve, for a person to read. Empty for any.
    pub fn wanted(&self) -> String {
        match self.range.edges(self.tool.line_parts).next() {
            Some(line) if self.range == Range::lines(line, line) => line.to_string(),
            _ => self.range.to_string().replace('|', " or "),
        }
    }

    /// The command that installs it on the host.
    pub fn install_command(&self, here: Option<Version>) -> String {
        let newest = if self.tool.name == "rust" { "stable" } else { "latest" };
        let line = self.line(here).map_or(newest.to_owned(), |line| line.to_string());
        self.tool.install_command.replace("{}", &line)
    }

    /// The official image of a version that serves.
    pub fn image(&self) -> String {
        match self.line(self.tool.usual()) {
            Some(line) => self.tool.image.replace("{}", &line.to_string()),
            None => self.tool.image.split(':').next().unwrap_or_default().to_owned(),
        }
    }
}

impl Plan {
    /// The official image for an ecosystem, where its usual one lacks a version that serves.
    pub fn pinned_image(&self, ecosystem: &str) -> Option<String> {
        let named = |name: &str| self.toolchains.iter().find(|want| want.tool.name == name);
        let is_unusual = |want: &&Want| want.line(want.tool.usual()) != want.tool.usual();
        match (named(ecosystem)?, named("java")) {
            (gradle, Some(java)) if ecosystem == "gradle" => {
                let jdk = java.line(java.tool.usual())?;
                let version = gradle.line(None).map(|line| format!("{line}-")).unwrap_or_default();
                [gradle, java].iter().any(is_unusual).then(|| format!("gradle:{version}jdk{jdk}"))
            }
            (want, _) => Some(want).filter(is_unusual).map(Want::image),
        }
    }
}
