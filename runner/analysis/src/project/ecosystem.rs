//! The parts that describe a language and its tools. None has a default, so the compiler asks for each.

use super::detection::Detection;
use super::silencers::Silencers;
use super::test_syntax::TestSyntax;
use super::toolchains::{KnownToolchain, VersionRequirement};
use super::tooling::Tooling;

/// All that is known about one language and its package manager. Each is a constant in `ecosystems`.
#[derive(Clone, Copy)]
pub struct Ecosystem {
    pub name: &'static str,
    /// A command that starts one of these programs needs this ecosystem.
    pub programs: &'static [&'static str],
    /// The extensions of its source files. It is empty where its tests may be of code in any language.
    pub extensions: &'static [&'static str],
    pub(super) detection: &'static Detection,
    pub(super) tooling: &'static Tooling,
    /// The compilers and interpreters that it cannot do without.
    pub(super) toolchains: &'static [&'static KnownToolchain],
    pub(super) test_syntax: &'static TestSyntax,
    pub(crate) silencers: &'static Silencers,
    pub image: &'static ImageSpec,
    pub registry: Option<Registry>,
}

/// How to make a Docker image for an ecosystem.
pub struct ImageSpec {
    /// The official image with a current toolchain. On any other base, the distribution's is installed.
    pub base: &'static str,
    /// Gives the official image for the wanted versions of the ecosystem's toolchains, unless `base` serves.
    pub(super) pinned: fn(&[&VersionRequirement]) -> Option<String>,
    /// Of several ecosystems, the lowest rank gives the base, since its toolchain ages fastest.
    pub rank: u8,
    pub dockerfile: &'static str,
    /// Bash that must succeed in a native sandbox for that to serve in place of the image.
    pub is_ready: &'static str,
}

/// How to find the hosts and paths that an ecosystem's packages come from.
#[derive(Clone, Copy)]
pub struct Registry {
    /// A bash command that fetches one well-known package, and so shows which hosts the package manager
    /// uses. It runs in an empty folder that the repository has not entered.
    pub probe: &'static str,
    pub client: PackageClient,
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

/// The program whose settings name the operator's mirror of a registry. The engine's `mirrors` reads those.
#[derive(Clone, Copy)]
pub enum PackageClient {
    Cargo,
    Conda,
    Go,
    Maven,
    Npm,
    Pip,
}
