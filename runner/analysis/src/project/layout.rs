//! Which folders of a repository hold its projects.

use std::collections::BTreeSet;

use regex::regex;

use super::ecosystems::{self, Nested, Offer, Standing};
use super::files::{Folder, file_name, parent};
use super::sources::Sources;
use super::{Files, Plan};

/// How deep a project is looked for, and how many are joined.
const MAX_DEPTH: usize = 3;
const MAX_PARTS: usize = 12;
/// Each folder that is looked at costs several passes over the tree's listing.
const MAX_FOLDERS: usize = 64;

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

    let mut tested: Vec<_> =
        chosen.iter().filter(|offer| offer.has_tests()).map(|offer| (top, offer.plan.clone())).collect();
    let (dirs, mut left_out) = (subprojects(top), Vec::new());
    for folder in dirs.iter().map(|dir| Folder::new(files, dir)) {
        // Beside a tested project, only its direct neighbours count: deeper ones are its bindings and tools.
        let in_reach = !top_is_tested || parent(folder.dir) == top.dir;
        for offer in offers(folder) {
            let wanted =
                offer.standing == Standing::Declared || !top_is_tested && offer.standing == Standing::Evident;
            match nesting(&tested, folder, &offer.plan) {
                _ if !wanted || !offer.has_tests() => {}
                Nested::Covered => {}
                Nested::Apart if in_reach && tested.len() < MAX_PARTS => {
                    tested.push((folder, offer.plan.clone()));
                    chosen.push(offer);
                }
                _ => left_out.push(folder.dir.to_owned()),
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
    let mut parts: Vec<_> = chosen.into_iter().map(|offer| offer.plan).collect();
    if let Some(main) = parts.first_mut() {
        main.left_out = left_out;
    }
    if !parts.iter().any(|part| part.lint.is_some()) {
        parts.extend(ecosystems::fallback_lint(top, &Sources::read(top), &parts));
    }
    (parts, declared)
}

fn offers(folder: Folder) -> Vec<Offer> {
    let sources = Sources::read(folder);
    ecosystems::ALL.iter().filter_map(|detector| detector.detect(folder, &sources)).collect()
}

/// How a project stands to the tested ones of its own kind that lie around it.
fn nesting(tested: &[(Folder, Plan)], inner: Folder, plan: &Plan) -> Nested {
    let kind = plan.ecosystems.first();
    let detector = ecosystems::ALL.iter().find(|detector| detector.ecosystem().as_ref() == kind);
    let around = tested.iter().rfind(|(outer, outers)| {
        inner.path("").starts_with(&outer.path(""))
            && kind.is_some_and(|kind| outers.ecosystems.contains(kind))
    });
    let (Some(detector), Some((outer, outers))) = (detector, around) else { return Nested::Apart };
    let command = outers.test.as_ref().map_or("", |test| test.command.as_data());
    let word = regex!(r#"(--[\w-]*(?i:ignore|exclude|deselect)[\w-]*[ =]['"]?)?([^\s'"=]+)"#);
    let (mut is_named, mut is_pathless) = (false, true);
    for word in word.captures_iter(command) {
        let (is_ignored, path) = (word.get(1).is_some(), word[2].trim_start_matches("./"));
        let leads_there = outer.leads_to(path, inner);
        is_named |= leads_there && !is_ignored;
        let narrows = if is_ignored { leads_there } else { outer.has(path) || outer.has_folder(path) };
        is_pathless &= !narrows;
    }
    match is_named || outer.dir == inner.dir {
        true => Nested::Covered,
        false => detector.nested(*outer, inner, is_pathless.then_some(command)),
    }
}

/// The folders that hold a manifest, from the repository's root, each before those inside it.
fn subprojects(top: Folder) -> Vec<String> {
    let aside = regex!(
        r"(?i)(^|/)(\.[^/]*|_[^/]*|docs?|website|site|examples?|samples?|demos?|templates?|playground|bench(es|marks?)?|fuzz(ing)?|tests?|testdata|e2e|fixtures?|tools|scripts|contrib|deps|external)(/|$)"
    );
    let is_manifest =
        |path: &&str| ecosystems::ALL.iter().any(|one| one.manifests().contains(&file_name(path)));
    let dirs: BTreeSet<_> = top.paths().filter(is_manifest).map(parent).collect();
    let in_reach =
        |dir: &&str| !dir.is_empty() && dir.split('/').count() <= MAX_DEPTH && !aside.is_match(dir);
    let mut dirs: Vec<_> = dirs.into_iter().filter(in_reach).collect();
    dirs.sort_by_key(|dir| dir.matches('/').count());
    dirs.into_iter().take(MAX_FOLDERS).map(|dir| top.path(dir)).collect()
}
