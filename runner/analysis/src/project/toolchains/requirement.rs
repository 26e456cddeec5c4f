//! The versions of one toolchain that serve a project, and which of them to install.

use super::stated::{self, StatedVersion};
use super::{KnownToolchain, Range, Version};
use crate::project::files::RepoFolder;

/// The versions that one of CI's jobs runs on.
pub struct JobVersions {
    /// One for each leg of its matrix. `None` stands for the newest, and for anything that is not a number.
    pub legs: Vec<Option<StatedVersion>>,
    pub has_tests: bool,
}

/// A toolchain that the project needs, and the versions of it that serve.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VersionRequirement {
    pub tool: &'static KnownToolchain,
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

impl VersionRequirement {
    /// A version file outranks the manifests, and those outrank CI. The main project's folder comes first.
    pub(super) fn read(tool: &'static KnownToolchain, folders: &[RepoFolder], jobs: &[JobVersions]) -> Self {
        let mut around = folders.iter().flat_map(|folder| folder.and_ancestors());
        let has_version_file = around.any(|at| at.first(tool.version_files).is_some());
        let pinned = folders.iter().find_map(|folder| stated::pinned(tool, *folder));
        let (pin, is_pinned) = (pinned.as_ref().and_then(|pinned| pinned.pin), pinned.is_some());
        let mut want =
            Self { tool, range: Range::any(), source: None, pin, has_version_file, tested: Vec::new() };
        let required = folders.iter().flat_map(|folder| stated::required(tool, *folder));
        pinned.into_iter().chain(required).for_each(|stated| want.narrow(stated));

        let line = |stated: &StatedVersion| stated.range.edges(tool.line_parts).min();
        let lines = |job: &JobVersions| job.legs.iter().flatten().filter_map(line).collect::<Vec<_>>();
        let (testing, linting): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| job.has_tests);
        want.tested = testing.iter().flat_map(|job| lines(job)).collect();
        let is_open = want.source.is_none();
        if is_pinned || !is_open && !tool.quirks.range_is_for_users {
            return want;
        }
        let stated = |job: &JobVersions, range| {
            Some(StatedVersion { range, pin: None, source: job.legs.iter().flatten().next()?.source.clone() })
        };
        let floor = |job: &&JobVersions| stated(job, Range::at_least(lines(job).into_iter().min()?));
        let ceiling = |job: &&JobVersions| {
            let has_later = job.legs.iter().any(|leg| leg.as_ref().is_none_or(|leg| leg.range.is_endless()));
            let is_bounded = is_open && !has_later && tool.usual.is_some();
            stated(job, Range::at_most(lines(job).into_iter().max().filter(|_| is_bounded)?))
        };
        // All jobs share one version. Where none suits them all, a newer one is the likelier to work, and a job
        // that tests matters more than one that lints.
        let bounds = testing.iter().filter_map(floor).chain(testing.iter().filter_map(ceiling));
        bounds.chain(linting.iter().filter_map(floor)).for_each(|bound| want.narrow(bound));
        want
    }

    /// What contradicts an earlier statement is ignored.
    fn narrow(&mut self, stated: StatedVersion) {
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
        let mut specs = vec![best, format!("{package}{}", self.range)];
        // Another version is better than none.
        specs.extend(here.is_none().then(|| package.to_owned()));
        specs.dedup();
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
        let line = self.line(here).map_or(self.tool.quirks.newest.to_owned(), |line| line.to_string());
        self.tool.install_command.replace("{}", &line)
    }

    /// Whether the line that its usual image has does not serve.
    pub(crate) fn is_unusual(&self) -> bool {
        self.line(self.tool.usual()) != self.tool.usual()
    }

    /// The official image for the first of an ecosystem's toolchains, unless its usual one serves.
    pub(crate) fn pinned_image(wants: &[&Self]) -> Option<String> {
        wants.first().filter(|want| want.is_unusual()).map(|want| want.image())
    }

    /// The official image of a version that serves.
    pub fn image(&self) -> String {
        match self.line(self.tool.usual()) {
            Some(line) => self.tool.image.replace("{}", &line.to_string()),
            None => self.tool.image.split(':').next().unwrap_or_default().to_owned(),
        }
    }
}
