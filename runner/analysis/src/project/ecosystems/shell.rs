//! Shell projects: bats suites, plain test scripts, and shellcheck.

use std::collections::BTreeSet;

use regex::regex;

use super::{Detector, Offer, Standing};
use crate::project::ecosystem::{Image, dockerfile};
use crate::project::files::{Folder, file_name, parent};
use crate::project::sources::Sources;
use crate::project::step::Purpose;
use crate::project::{Chosen, Ecosystem, Plan, bash};

pub const SHELL: Ecosystem = Ecosystem {
    name: "shell",
    programs: &["bash"],
    is_ready: "true",
    image: Image { base: "debian:stable-slim", rank: 8, dockerfile: dockerfile!("shell") },
    registry: None,
};

pub struct Bats;

impl Detector for Bats {
    fn ecosystem(&self) -> Option<Ecosystem> {
        Some(SHELL)
    }

    fn detect(&self, folder: Folder, sources: &Sources) -> Option<Offer> {
        let borrowed = regex!(r"(^|/)(fixtures?|test_helper|libs?|bats(-\w+)?)/");
        let suites: Vec<_> =
            folder.paths().filter(|path| path.ends_with(".bats") && !borrowed.is_match(path)).collect();
        let dirs: BTreeSet<_> = suites.iter().map(|path| parent(path)).collect();
        let dirs: Vec<_> =
            dirs.into_iter().map(|dir| if dir.is_empty() { ".".into() } else { bash::path(dir) }).collect();
        let copy = folder.paths().find(|path| path.ends_with("bin/bats"));
        let bats = copy.map_or_else(|| "bats".to_owned(), |path| bash::quote(&format!("./{path}")));
        let run = |flag| Some(folder.choose(&format!("{bats} {flag} {}", dirs.join(" ")), suites.first()?));
        let plan = Plan {
            test: Some(run("--tap")?),
            load: run("--count"),
            ecosystems: vec![SHELL],
            ..Plan::default()
        };
        let standing =
            if sources.uses("bats", None).next().is_some() { Standing::Evident } else { Standing::Guess };
        Some(Offer { plan, standing })
    }
}

/// Test scripts with no framework, and as a last resort whatever CI runs as its tests.
pub struct Scripts;

impl Detector for Scripts {
    fn samples(&self, path: &str) -> bool {
        is_entry_point(file_name(path))
            || regex!(r"(^|/)(tests?|scripts?)/[^/]+$").is_match(path) && is_script(path)
    }

    fn detect(&self, folder: Folder, sources: &Sources) -> Option<Offer> {
        let test = entry_point(folder).or_else(|| each_script(folder)).or_else(|| from_ci(folder, sources));
        let is_shell = test.is_some() || folder.paths().any(|path| path.ends_with(".sh"));
        let plan = Plan { test, ecosystems: vec![SHELL], ..Plan::default() };
        is_shell.then_some(Offer { plan, standing: Standing::Guess })
    }
}

fn is_script(path: &str) -> bool {
    regex!(r"(^|/)[^./]+(\.(ba)?sh)?$").is_match(path)
}

fn is_entry_point(path: &str) -> bool {
    regex!(r"^((tests?|scripts?|ci)/)?(run[-_]?(all[-_]?)?)?tests?(\.(ba)?sh)?$|^tests?/(run|run[-_]all|all|runner)(\.(ba)?sh)?$")
        .is_match(path)
}

fn entry_point(folder: Folder) -> Option<Chosen> {
    let is_shell = |path: &&str| path.ends_with("sh") || folder.text(path).starts_with("#!");
    let path = folder
        .paths()
        .filter(|path| is_entry_point(path))
        .filter(is_shell)
        .min_by_key(|path| path.matches('/').count())?;
    // Its mode may not let it run by itself.
    let shebang = folder.text(path).lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or("");
    let interpreter = shebang.split_whitespace().map(file_name).find(|word| !matches!(*word, "env" | "-S"));
    let interpreter = interpreter.filter(|name| *name != "sh").unwrap_or("bash");
    let stops_on_error = if regex!(r"sh -\w*e").is_match(shebang) { " -e" } else { "" };
    Some(folder.choose(&format!("{}{stops_on_error} {}", bash::quote(interpreter), bash::path(path)), path))
}

/// By pattern, so that a script which a fix adds runs too.
fn each_script(folder: Folder) -> Option<Chosen> {
    let named = regex!(r"^((?:tests?/)?)(?:(test[-_])[^/]+|[^/]+([-_.]test))(\.(?:ba)?sh)$");
    let scripts = folder.paths().filter(|path| !regex!(r"(helper|util|lib|common)s?\.").is_match(path));
    let found: Vec<_> = scripts.filter_map(|path| named.captures(path)).collect();
    let part = |script: &regex::Captures, at| script.get(at).map_or("", |part| part.as_str()).to_owned();
    let patterns: BTreeSet<_> =
        found.iter().map(|one| format!("{}{}*{}{}", &one[1], part(one, 2), part(one, 3), &one[4])).collect();
    let patterns = patterns.into_iter().collect::<Vec<_>>().join(" ");
    let command =
        format!("(status=0; for script in {patterns}; do bash \"$script\" || status=$?; done; exit $status)");
    Some(folder.choose(&command, &found.first()?[0]))
}

fn from_ci(folder: Folder, sources: &Sources) -> Option<Chosen> {
    let starts_own_tests = |word: &String| word.contains("test") && folder.has(word.trim_start_matches("./"));
    let step = sources.ci.iter().filter(|step| step.stands_alone()).find(|step| {
        step.purpose() == Purpose::Other
            && step.words[0] != "chmod"
            && step.words.iter().take(2).any(starts_own_tests)
    })?;
    Some(folder.choose_from(&step.text, &step.source))
}

/// shellcheck, where the project uses it.
pub fn lint(folder: Folder, sources: &Sources) -> Option<Plan> {
    let own = sources
        .uses("shellcheck", None)
        .find(|(step, args)| step.stands_alone() && step.words[0] == "shellcheck" && !args.is_empty());
    let lint = match own {
        Some((step, _)) => {
            folder.choose_from(&step.text.replacen("shellcheck", "shellcheck -f gcc", 1), &step.source)
        }
        None => {
            let source = sources
                .evidence("shellcheck", None)
                .or_else(|| folder.first(&[".shellcheckrc"]).map(|rc| folder.path(rc)))?;
            let find = "find . -name .git -prune -o -name node_modules -prune -o -type f \\( -name '*.sh' -o -name '*.bash' \\)";
            folder.choose_from(&format!("{find} -exec shellcheck -f gcc {{}} +"), &source)
        }
    };
    Some(Plan { lint: Some(lint), ..Plan::default() })
}
