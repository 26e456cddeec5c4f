//! One detector for each kind of project.

pub mod c;
pub mod go;
pub mod gradle;
mod jvm;
pub mod maven;
pub mod node;
pub mod python;
pub mod rust;
pub mod scripted;
pub mod shell;

use super::files::{Folder, file_name};
use super::{Chosen, Ecosystem, Plan};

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

    fn detect(&self, folder: Folder) -> Option<Offer>;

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

/// What a detector makes of one folder.
#[derive(Default)]
pub struct Offer {
    /// From the repository's root.
    pub dir: String,
    /// Its set-up and its environment.
    pub plan: Plan,
    pub standing: Standing,
    /// Ways to run its tests: the project's own first, and the ecosystem's habit last.
    pub tests: Vec<Vec<Chosen>>,
    /// Runs before them.
    pub build: Option<Chosen>,
    /// The tests load what `build` makes, so it comes before CI's tests too.
    pub tests_load_build: bool,
    /// The project's own named commands, some of which may lint.
    pub scripts: Vec<(String, Chosen)>,
    /// Linters that have settings here, for when nothing says how the project runs them.
    pub lint: Vec<Chosen>,
}

/// How sure it is that a folder is such a project.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Standing {
    /// A manifest says so.
    #[default]
    Declared,
    /// It has tests of this kind in the usual place.
    Evident,
    /// It counts only when nothing else has tests.
    Guess,
}

impl Offer {
    /// With at most one way to test.
    fn new(plan: Plan, test: Option<Chosen>) -> Self {
        Self { plan, tests: test.into_iter().map(|test| vec![test]).collect(), ..Self::default() }
    }

    pub fn has_tests(&self) -> bool {
        !self.tests.is_empty()
    }
}
