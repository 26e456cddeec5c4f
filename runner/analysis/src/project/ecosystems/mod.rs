//! One detector for each kind of project.

pub mod c;
pub mod go;
pub mod gradle;
mod jvm;
pub mod maven;
pub mod node;
pub mod python;
pub mod rust;
mod scripted;
pub mod shell;

use super::files::{Folder, file_name};
use super::sources::Sources;
use super::{Ecosystem, Plan};

/// In order of precedence.
pub const ALL: &[&dyn Detector] = &[
    &python::Python,
    &rust::Rust,
    &go::Go,
    &maven::Maven,
    &gradle::Gradle,
    &node::Node,
    &c::CAndCpp,
    &shell::Bats,
    &scripted::Scripted,
    &shell::Scripts,
];

pub trait Detector {
    /// The toolchain that this detector brings, unless it only uses those of others.
    fn ecosystem(&self) -> Option<Ecosystem> {
        None
    }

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

    /// What becomes of a project of this kind in `inner`, where `outer` is one of the same kind whose test
    /// command does not name it. `pathless` is that command, if it names no path at all.
    fn nested(&self, _outer: Folder, _inner: Folder, _pathless: Option<&str>) -> Nested {
        Nested::Covered
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nested {
    /// The outer project's command runs its tests.
    Covered,
    /// It needs a command of its own.
    Apart,
    /// The same, and such a project is too often one that cannot be built here.
    LeftOut,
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
    let task =
        scripted::lint(folder, sources).filter(|_| parts.iter().all(|part| part.registries.is_empty()));
    task.or_else(|| shell::lint(folder, sources))
}
