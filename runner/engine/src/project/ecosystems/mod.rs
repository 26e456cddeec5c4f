//! One detector for each kind of project.

mod c;
mod go;
mod java;
mod node;
pub mod python;
mod rust;
mod scripted;
mod shell;

use super::files::{Folder, file_name};
use super::sources::Sources;
use super::{Ecosystem, Plan};

/// In order of precedence.
pub const ALL: [&dyn Detector; 9] = [
    &python::Python,
    &rust::Rust,
    &go::Go,
    &java::Java,
    &node::Node,
    &c::C,
    &shell::Bats,
    &scripted::Scripted,
    &shell::Scripts,
];

pub trait Detector {
    /// The names of the files that mark a folder as a project.
    fn manifests(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether `detect` reads this file.
    fn reads(&self, path: &str) -> bool {
        self.manifests().contains(&file_name(path))
    }

    /// Whether `detect` would like to see some files of this kind.
    fn samples(&self, _path: &str) -> bool {
        false
    }

    fn detect(&self, folder: Folder, sources: &Sources) -> Option<Offer>;
}

pub struct Offer {
    pub plan: Plan,
    pub standing: Standing,
}

/// How sure it is that a folder is such a project.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// A manifest says so.
    Declared,
    /// It has tests of this kind in the usual place.
    Evident,
    /// It counts only when nothing else has tests.
    Guess,
}

impl Offer {
    pub fn has_tests(&self) -> bool {
        self.plan.test.is_some()
    }
}

/// For projects whose own ecosystem found no linter.
pub fn fallback_lint(folder: Folder, sources: &Sources, parts: &[Plan]) -> Option<Plan> {
    // Elsewhere, a `lint` task needs packages that set-up has not installed.
    let needs_packages =
        |part: &Plan| part.ecosystems.iter().any(|one| ![Ecosystem::C, Ecosystem::Shell].contains(one));
    let task = scripted::lint(folder, sources)
        .filter(|_| !parts.iter().any(|part| needs_packages(part) && !part.registries.is_empty()));
    task.or_else(|| shell::lint(folder, sources))
}
