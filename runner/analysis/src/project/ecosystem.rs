//! What the engine must know of a toolchain, beyond the commands that a project needs.

use super::{Plan, ecosystems};

/// Each is a constant beside its detector.
#[derive(Clone, Copy)]
pub struct Ecosystem {
    pub name: &'static str,
    /// A command that starts one of these needs this toolchain.
    pub programs: &'static [&'static str],
    /// Its test runners, each as a program and, where that decides it, a subcommand or a flag.
    pub runners: &'static [&'static str],
    /// Its linters, type checkers and formatters, in the same form.
    pub linters: &'static [&'static str],
    /// Of its source files. Empty where its tests may be of code in any language.
    pub extensions: &'static [&'static str],
    /// The folders and variables that installing its packages needs.
    pub environment: fn() -> Plan,
    /// Bash that must succeed in a native sandbox for that to serve in place of an image.
    pub is_ready: &'static str,
    pub image: Image,
    pub registry: Option<Registry>,
}

#[derive(Clone, Copy)]
pub struct Image {
    /// The official image with a current toolchain. On any other base, the distribution's is installed.
    pub base: &'static str,
    /// Of several ecosystems, the lowest rank gives the base, since its toolchain ages fastest.
    pub rank: u8,
    pub dockerfile: &'static str,
}

#[derive(Clone, Copy)]
pub struct Registry {
    /// A bash command that fetches one well-known package, and so shows which hosts the package manager
    /// uses. It runs in an empty folder that the repository has not entered.
    pub probe: &'static str,
    pub client: PackageClient,
}

impl Ecosystem {
    pub fn all() -> impl Iterator<Item = Self> {
        ecosystems::ALL.iter().filter_map(|detector| detector.ecosystem())
    }

    /// The one that a source file belongs to.
    pub fn of_file(path: &str) -> Option<Self> {
        let extension = path.rsplit_once('.')?.1;
        Self::all().find(|one| one.extensions.contains(&extension))
    }

    /// The one whose packages this program installs or uses.
    pub(super) fn started_by(program: &str) -> Option<Self> {
        Self::all().find(|one| one.registry.is_some() && one.programs.contains(&program))
    }
}

impl PartialEq for Ecosystem {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Ecosystem {}

impl std::fmt::Debug for Ecosystem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

/// The text of `images/NAME.Dockerfile`.
macro_rules! dockerfile {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../images/", $name, ".Dockerfile"))
    };
}

pub(crate) use dockerfile;

/// The program whose settings name the operator's mirror of a registry.
#[derive(Clone, Copy)]
pub enum PackageClient {
    Cargo,
    Conda,
    Go,
    Maven,
    Npm,
    Pip,
}
