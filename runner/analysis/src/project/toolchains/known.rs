//! A toolchain whose version is read from a project, and where it can be had.

use super::Version;
use crate::project::files::RepoFolder;

/// Files, each with the version or the range that it states, if it states any.
pub type VersionStatements = Vec<(&'static str, Option<String>)>;

/// A compiler, an interpreter or a build tool, such as Node or Gradle.
pub struct KnownToolchain {
    pub name: &'static str,
    /// What CI's actions and version managers also call it.
    pub(crate) aliases: &'static [&'static str],
    /// A check that starts one of these programs needs it.
    pub(crate) programs: &'static [&'static str],
    /// The files that its version managers read. The first line of each is tried as a version.
    pub(crate) version_files: &'static [&'static str],
    /// Gives the versions that a folder pins in any other way.
    pub(crate) pins: fn(RepoFolder) -> VersionStatements,
    /// Gives the ranges that a folder's manifests admit.
    pub(crate) ranges: fn(RepoFolder) -> VersionStatements,
    /// How many numbers name a line of releases, any of which serves for another.
    pub(crate) line_parts: usize,
    /// The line for a project that names none. It is `None` where the newest builds old code too.
    pub(crate) usual: Option<&'static str>,
    /// Bash whose first number is the version.
    pub version_command: &'static str,
    /// Its name on conda-forge.
    pub(crate) package: &'static str,
    /// Installs the line `{}` on the host.
    pub(crate) install_command: &'static str,
    /// The official image of the line `{}`.
    pub(crate) image: &'static str,
    pub quirks: Quirks,
}

/// What only some toolchains need.
pub struct Quirks {
    /// Bash, run in conda's prefix, that makes that build more like the official one.
    pub after_install: &'static str,
    /// The variable that names its folder, and where that is under conda's prefix.
    pub home: Option<(&'static str, &'static str)>,
    /// The variable by which its usual version manager picks among the installed versions.
    pub selector: Option<&'static str>,
    /// Bash that prints that manager's default, for one that fails where a version file names what it lacks.
    pub default_selection: Option<&'static str>,
    /// The toolchain that conda installs along with it, which must then be of the wanted version.
    pub runs_on: Option<&'static str>,
    /// Turns a version in its own spelling into a plain number or range.
    pub(crate) plain_version: fn(&str) -> Option<String>,
    /// What `install_command` calls the newest version.
    pub(crate) newest: &'static str,
    /// A pinned version is also served by any later one of the same major version.
    pub(crate) is_stable_within_major: bool,
    /// A manifest's range is for a package's users, and the tools that test it often need a newer version.
    pub(crate) range_is_for_users: bool,
    /// It downloads a newer version of itself from its ecosystem's registry.
    pub(crate) updates_itself: bool,
    /// Variables that make its runners report each test, and that could mean something else to another project.
    pub(crate) report_env: &'static [(&'static str, &'static str)],
}

impl Quirks {
    pub(crate) const NONE: Self = Self {
        after_install: ":",
        home: None,
        selector: None,
        default_selection: None,
        runs_on: None,
        plain_version: |_| None,
        newest: "latest",
        is_stable_within_major: false,
        range_is_for_users: false,
        updates_itself: false,
        report_env: &[],
    };
}

impl KnownToolchain {
    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.name == name || self.aliases.contains(&name)
    }

    pub fn usual(&self) -> Option<Version> {
        Version::find(self.usual?)
    }
}

impl PartialEq for KnownToolchain {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for KnownToolchain {}

impl std::fmt::Debug for KnownToolchain {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}
