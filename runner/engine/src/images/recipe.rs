//! The Dockerfiles in `images/`, embedded.

use runner_record::{Failure, sha256};

use crate::project::Ecosystem;

pub(super) const INSTALLER: &str = include_str!("../../../../images/install-packages");

/// One layer of an image. An image is the base recipe, then one for each of a project's ecosystems.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Recipe {
    pub name: &'static str,
    /// The official image with a current toolchain. On any other base, the distribution's is installed.
    pub base: &'static str,
    /// What the native backend needs on the host to do without the recipe.
    pub(super) program: &'static str,
    pub(super) dockerfile: &'static str,
}

macro_rules! recipe {
    ($name:literal, $base:literal, $program:literal) => {
        Recipe {
            name: $name,
            base: $base,
            program: $program,
            dockerfile: include_str!(concat!("../../../../images/", $name, ".Dockerfile")),
        }
    };
}

impl Recipe {
    /// Of several recipes, the earliest here gives the base, since its toolchain ages fastest.
    pub const ALL: [Self; 8] = [
        recipe!("base", "debian:stable-slim", "bash"),
        recipe!("rust", "rust:1-slim", "cargo"),
        recipe!("go", "golang:1", "go"),
        recipe!("node", "node:lts-slim", "npm"),
        recipe!("python", "python:3.13-slim", "python3"),
        recipe!("java", "maven:3-eclipse-temurin-21", "java"),
        recipe!("c", "debian:stable-slim", "cc"),
        recipe!("shell", "debian:stable-slim", "bash"),
    ];

    /// The base recipe and the named ones, in the order that they are built.
    pub fn named(names: &[impl AsRef<str>]) -> Result<Vec<Self>, Failure> {
        let known = Self::ALL.map(|recipe| recipe.name);
        if let Some(name) = names.iter().map(AsRef::as_ref).find(|name| !known.contains(name)) {
            return Err(Failure::input(
                "no_such_recipe",
                runner_policy::input::unknown("recipe", name, known),
            )
            .hint(format!("the recipes are {}", known.join(", "))));
        }
        Ok(Self::chosen(|recipe| names.iter().any(|name| name.as_ref() == recipe)))
    }

    pub fn for_ecosystems(ecosystems: &[Ecosystem]) -> Vec<Self> {
        Self::chosen(|recipe| ecosystems.iter().any(|ecosystem| ecosystem.name() == recipe))
    }

    fn chosen(wanted: impl Fn(&str) -> bool) -> Vec<Self> {
        Self::ALL.into_iter().filter(|recipe| recipe.name == "base" || wanted(recipe.name)).collect()
    }

    pub(super) fn default_base(recipes: &[Self]) -> &'static str {
        recipes.get(1).unwrap_or(&Self::ALL[0]).base
    }

    /// Changes with the recipes' text, so that an upgrade never runs in an outdated image.
    pub(super) fn digest(recipes: &[Self]) -> String {
        let text: String = recipes.iter().map(|recipe| recipe.dockerfile).chain([INSTALLER]).collect();
        sha256(text.as_bytes())[..12].to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ecosystem_has_a_recipe_that_ends_as_a_plain_user() {
        for ecosystem in Ecosystem::ALL {
            let recipes = Recipe::for_ecosystems(&[ecosystem]);
            assert_eq!(
                recipes.iter().map(|recipe| recipe.name).collect::<Vec<_>>(),
                ["base", ecosystem.name()]
            );
            assert!(recipes.iter().all(|recipe| recipe.dockerfile.ends_with("USER runner\n")));
        }
    }

    #[test]
    fn a_mistyped_recipe_names_the_nearest() {
        assert!(Recipe::named(&["pyton"]).unwrap_err().message.as_data().contains("python"));
    }
}
