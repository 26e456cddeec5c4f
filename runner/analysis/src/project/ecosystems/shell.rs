//! Shell projects: bats suites, plain test scripts, and shellcheck.

use std::collections::BTreeSet;

use regex::regex;

use super::{Detector, Offer, Standing};
use crate::project::ecosystem::{Image, dockerfile};
use crate::project::files::{Folder, file_name, parent};
use crate::project::{Chosen, Ecosystem, Plan, bash};

pub const SHELL: Ecosystem = Ecosystem {
    name: "shell",
    programs: &["bash"],
    runners: &["bats"],
    linters: &["shellcheck", "shfmt", "checkbashisms"],
    extensions: &[],
    environment: Plan::default,
    is_ready: "true",
    image: Image { base: "debian:stable-slim", rank: 8, dockerfile: dockerfile!("shell") },
    registry: None,
};

pub struct Bats;

impl Detector for Bats {
    fn ecosystem(&self) -> Option<Ecosystem> {
        Some(SHELL)
    }

    fn detect(&self, folder: Folder) -> Option<Offer> {
        let borrowed = regex!(r"(^|/)(fixtures?|test_helper|libs?|bats(-\w+)?)/");
        let suites: Vec<_> =
            folder.paths().filter(|path| path.ends_with(".bats") && !borrowed.is_match(path)).collect();
        let dirs: BTreeSet<_> = suites.iter().map(|path| parent(path)).collect();
        let dirs: Vec<_> =
            dirs.into_iter().map(|dir| if dir.is_empty() { ".".into() } else { bash::path(dir) }).collect();
        let copy = folder.paths().find(|path| path.ends_with("bin/bats"));
        let bats = copy.map_or_else(|| "bats".to_owned(), |path| bash::quote(&format!("./{path}")));
        let run = |flag| Some(folder.choose(&format!("{bats} {flag} {}", dirs.join(" ")), suites.first()?));
        let plan = Plan { load: vec![run("--count")?], ecosystems: vec![SHELL], ..Plan::default() };
        Some(Offer { standing: Standing::Guess, lint: lint(folder), ..Offer::new(plan, run("--tap")) })
    }
}

/// Test scripts with no framework.
pub struct Scripts;

impl Detector for Scripts {
    fn samples(&self, path: &str) -> bool {
        is_entry_point(file_name(path))
            || regex!(r"(^|/)(tests?|scripts?)/[^/]+$").is_match(path) && is_script(path)
    }

    fn detect(&self, folder: Folder) -> Option<Offer> {
        let tests = entry_point(folder).map_or_else(|| each_script(folder), |test| vec![test]);
        let is_shell = !tests.is_empty() || folder.paths().any(|path| path.ends_with(".sh"));
        let plan = Plan { ecosystems: vec![SHELL], ..Plan::default() };
        let tests = (!tests.is_empty()).then_some(tests).into_iter().collect();
        is_shell.then(|| Offer {
            plan,
            tests,
            standing: Standing::Guess,
            lint: lint(folder),
            ..Offer::default()
        })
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

fn each_script(folder: Folder) -> Vec<Chosen> {
    let named = regex!(r"^(tests?/)?(test[-_][^/]+|[^/]+[-_.]test)\.(ba)?sh$");
    let is_test =
        |path: &&str| named.is_match(path) && !regex!(r"(helper|util|lib|common)s?\.").is_match(path);
    folder
        .paths()
        .filter(is_test)
        .map(|path| folder.choose(&format!("bash {}", bash::path(path)), path))
        .collect()
}

/// shellcheck, where it has settings.
fn lint(folder: Folder) -> Vec<Chosen> {
    let command = "git ls-files -z '*.sh' '*.bash' | xargs -0 shellcheck -f gcc";
    folder.first(&[".shellcheckrc"]).map(|file| folder.choose(command, file)).into_iter().collect()
}
