//! Which folders of a repository hold its projects.

use std::collections::BTreeSet;

use regex::regex;

use super::ecosystems::{self, Offer, Standing};
use super::files::{Folder, file_name, parent};
use super::sources::Sources;
use super::{Files, Plan};

/// How deep a project is looked for, and how many are joined.
const MAX_DEPTH: usize = 3;
const MAX_PARTS: usize = 12;

/// The plans to join, the main one first.
pub fn parts(files: &Files, focus: Option<&str>) -> Vec<Plan> {
    let focus = Folder::new(files, focus.unwrap_or("").trim_matches('/'));
    // A focus such as `src/` is only a corner of the project above it.
    let mut untested = Vec::new();
    for folder in focus.and_ancestors() {
        let (parts, declared) = under(files, folder);
        let tested = parts.iter().any(|part| part.test.is_some());
        if tested && declared {
            return parts;
        } else if !declared && regex!(r"(^|/)(tests?|specs?)(/|$)").is_match(folder.dir) {
            // Tests need the code beside their folder.
            continue;
        }
        if tested && !untested.iter().any(|part: &Plan| part.test.is_some()) || untested.is_empty() {
            untested = parts;
        }
    }
    untested
}

/// The projects at or below a folder, and whether a manifest declares one of them.
fn under(files: &Files, top: Folder) -> (Vec<Plan>, bool) {
    let (mut chosen, guesses): (Vec<_>, Vec<_>) =
        offers(top).into_iter().partition(|offer| offer.standing != Standing::Guess);
    let top_is_tested = chosen.iter().any(Offer::has_tests);

    // Beside a tested project, only its direct neighbours count: deeper ones are its bindings and tools.
    let mut covered: Vec<_> = tested_ecosystems(&chosen).map(|one| (top.path(""), one)).collect();
    for dir in &subprojects(top, if top_is_tested { 1 } else { MAX_DEPTH }) {
        for offer in offers(Folder::new(files, dir)) {
            let inside =
                |(outer, one): &(String, _)| dir.starts_with(outer) && offer.plan.ecosystems.contains(one);
            let wanted =
                offer.standing == Standing::Declared || !top_is_tested && offer.standing == Standing::Evident;
            if wanted && offer.has_tests() && !covered.iter().any(inside) {
                covered.extend(offer.plan.ecosystems.iter().map(|one| (format!("{dir}/"), *one)));
                chosen.push(offer);
            }
        }
    }

    let declared = chosen.iter().any(|offer| offer.standing == Standing::Declared);
    if chosen.iter().any(Offer::has_tests) {
        // A manifest with no tests, beside one that has them, holds only tooling.
        chosen.retain(Offer::has_tests);
    } else {
        // The guess may run tests for the manifests found here, so those are still set up.
        let best = guesses.iter().position(Offer::has_tests).or(chosen.is_empty().then_some(0));
        chosen.extend(best.and_then(|at| guesses.into_iter().nth(at)));
    }
    let mut parts: Vec<_> = chosen.into_iter().take(MAX_PARTS).map(|offer| offer.plan).collect();
    if !parts.iter().any(|part| part.lint.is_some()) {
        parts.extend(ecosystems::fallback_lint(top, &Sources::read(top), &parts));
    }
    (parts, declared)
}

fn offers(folder: Folder) -> Vec<Offer> {
    let sources = Sources::read(folder);
    ecosystems::ALL.iter().filter_map(|detector| detector.detect(folder, &sources)).collect()
}

fn tested_ecosystems(offers: &[Offer]) -> impl Iterator<Item = super::Ecosystem> {
    offers.iter().filter(|offer| offer.has_tests()).flat_map(|offer| offer.plan.ecosystems.iter().copied())
}

/// The folders that hold a manifest, from the repository's root, each before those inside it.
fn subprojects(top: Folder, max_depth: usize) -> Vec<String> {
    let aside = regex!(
        r"(?i)(^|/)(\.[^/]*|_[^/]*|docs?|website|site|examples?|samples?|demos?|templates?|playground|bench(es|marks?)?|fuzz(ing)?|tests?|testdata|e2e|fixtures?|tools|scripts|contrib|deps|external)(/|$)"
    );
    let is_manifest =
        |path: &&str| ecosystems::ALL.iter().any(|one| one.manifests().contains(&file_name(path)));
    let dirs: BTreeSet<_> = top.paths().filter(is_manifest).map(parent).collect();
    let in_reach =
        |dir: &&str| !dir.is_empty() && dir.split('/').count() <= max_depth && !aside.is_match(dir);
    dirs.into_iter().filter(in_reach).take(4 * MAX_PARTS).map(|dir| top.path(dir)).collect()
}
