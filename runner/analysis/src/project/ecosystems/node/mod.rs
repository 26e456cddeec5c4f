//! Node packages and workspaces, with npm, pnpm, Yarn or Bun.

mod install;

use regex::regex;
use runner_record::event::CommandKind;
use serde_json::Value;

pub use self::install::install_tools;
use super::{Detector, Nested, Offer, Standing};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, entries, file_name};
use crate::project::{Chosen, Ecosystem, HOME, Plan, SetupStep, assemble, bash, pairs};

const MANIFEST: &str = "package.json";

pub const NODE: Ecosystem = Ecosystem {
    name: "node",
    programs: &["npm", "node", "npx", "pnpm", "yarn", "bun"],
    runners: &[
        "node --test",
        "jest",
        "vitest",
        "mocha",
        "_mocha",
        "tap",
        "tape",
        "ava",
        "uvu",
        "jasmine",
        "borp",
        "react-scripts test",
        "karma",
        "playwright test",
        "cypress run",
        "bun test",
        "deno test",
    ],
    linters: &[
        "eslint",
        "standard",
        "semistandard",
        "ts-standard",
        "xo",
        "prettier",
        "biome",
        "oxlint",
        "tslint",
        "jshint",
        "stylelint",
        "markdownlint",
        "tsc",
        "vue-tsc",
        "tsd",
        "attw",
        "publint",
        "flow",
        "dtslint",
        "knip",
        "eclint",
        "nyc report",
        "nyc check-coverage",
        "c8 report",
    ],
    extensions: &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"],
    environment,
    is_ready: "npm --version",
    image: Image { base: "node:lts-slim", rank: 3, dockerfile: dockerfile!("node") },
    registry: Some(Registry {
        probe: "npm pack --ignore-scripts --cache ./cache is-number@7.0.0",
        client: PackageClient::Npm,
    }),
};

pub struct Node;

impl Detector for Node {
    fn ecosystem(&self) -> Option<Ecosystem> {
        Some(NODE)
    }

    fn manifests(&self) -> &'static [&'static str] {
        &[MANIFEST]
    }

    fn reads(&self, path: &str) -> bool {
        matches!(file_name(path), MANIFEST | "pnpm-lock.yaml" | "yarn.lock") || sets_up_a_runner(path)
    }

    fn samples(&self, path: &str) -> bool {
        is_test_file(path)
    }

    fn nested(&self, outer: Folder, inner: Folder, pathless: Option<&str>) -> Nested {
        let is_workspace = !outer.json(MANIFEST)["workspaces"].is_null()
            || outer.first(&["pnpm-workspace.yaml", "lerna.json"]).is_some();
        let has_own_command = test_script(inner).is_some();
        let searches =
            pathless.is_some_and(|command| regex!(r"\b(jest|vitest)\b|node --test").is_match(command));
        if is_workspace || searches || !has_own_command { Nested::Covered } else { Nested::Apart }
    }

    fn detect(&self, folder: Folder) -> Option<Offer> {
        let built_in =
            folder.paths().find(|path| is_test_file(path) && folder.text(path).contains("node:test"));
        let mut plan = Plan { ecosystems: vec![NODE], ..Plan::default() };
        if !folder.has(MANIFEST) {
            let test = folder.choose("node --test", built_in?);
            return Some(Offer { standing: Standing::Guess, ..Offer::new(plan, Some(test)) });
        }
        let (package, top) = (folder.json(MANIFEST), install::top(folder));
        plan.join(environment());
        plan.setup = install::steps(top);
        plan.env.extend(install::own_env(top));
        plan.registries = (!plan.setup.is_empty()).then_some(NODE).into_iter().collect();
        plan.manifests = top.select(|path| file_name(path) == MANIFEST || install::is_lock(path));

        let is_workspace = !package["workspaces"].is_null() || folder.has("pnpm-workspace.yaml");
        let runner =
            ["vitest", "jest", "mocha", "ava", "tap"].into_iter().find(|name| depends_on(&package, name));
        let runner = runner.filter(|_| folder.paths().any(is_test_file)).map(|name| format!("npx {name}"));
        let habit = runner.or(built_in.map(|_| "node --test".to_owned())).filter(|_| !is_workspace);
        let tests =
            test_script(folder).into_iter().chain(habit.map(|command| folder.choose(&command, MANIFEST)));
        let scripts = entries(&package["scripts"]).map(|(name, _)| (name.to_owned(), run(folder, name)));
        let build = ["build", "compile"].into_iter().find(|name| package["scripts"][name].is_string());
        // An install would run these before the tests. Set-up leaves out the first, and with no dependencies both.
        let makes_files = |name: &&str| {
            let is_left_out = *name == "prepare" || plan.setup.is_empty();
            let script = package["scripts"][name].as_str().filter(|_| is_left_out);
            script.is_some_and(|script| !regex!(r"husky|hook").is_match(script))
        };
        let on_install = ["prepare", "postinstall"].into_iter().find(makes_files).filter(|_| build.is_none());
        Some(Offer {
            plan,
            tests: tests.map(|test| vec![test]).collect(),
            build: build.or(on_install).map(|name| run(folder, name)),
            tests_load_build: on_install.is_some() || has_built_entry(folder, &package),
            scripts: scripts.collect(),
            ..Offer::default()
        })
    }
}

fn environment() -> Plan {
    let offline_env = pairs(&[("npm_config_offline", "true"), ("YARN_ENABLE_NETWORK", "0")]);
    Plan { path: vec![format!("{HOME}/.local/bin")], env: install::env(), offline_env, ..Plan::default() }
}

/// The call of a script, through the package manager that installs it.
fn run(folder: Folder, script: &str) -> Chosen {
    let manager = install::manager(install::top(folder));
    // `bun test` is Bun's own runner.
    let verb = if script == "test" && manager != "bun" { "" } else { "run " };
    folder.choose(&format!("{manager} {verb}{}", bash::quote(script)), MANIFEST)
}

/// npm's placeholder, which only prints and fails, is none.
fn test_script(folder: Folder) -> Option<Chosen> {
    let package = folder.json(MANIFEST);
    let names = ["test", "test:unit", "unit", "tests", "test:node", "test:ci"].into_iter();
    let mut calls = names.filter(|name| package["scripts"][name].is_string()).map(|name| run(folder, name));
    calls.find(|call| {
        let resolved = assemble::resolve(folder.files(), call);
        let only_prints = resolved.texts.iter().all(|text| regex!(r"^(echo|exit)\b").is_match(text));
        resolved.check.kind == CommandKind::Test && !only_prints
    })
}

/// Whether installing the project brings a program, so that `npx` need not fetch it.
pub fn provides(folder: Folder, program: &str) -> bool {
    let name = if program == "tsc" { "typescript" } else { program };
    folder.and_ancestors().any(|at| depends_on(&at.json(MANIFEST), name))
}

/// Whether a command installs the packages that the manifest lists, and no others.
pub fn installs_the_project(command: &str) -> bool {
    regex!(
        r"^(\w+=\S+ +)*((npm|pnpm|yarn|bun) +(ci|clean-install|i|install)|yarn)( +-\S+( +([0-9]+|true|false))?)*$"
    )
    .is_match(command.trim())
}

/// Whether a command installs only a package manager, which set-up does at the version that the project needs.
pub fn installs_a_manager(command: &str) -> bool {
    regex!(r"^npm +(i|install)( +-\S+)* +(pnpm|yarn|bun|corepack)(@\S+)?( +-\S+)*$").is_match(command.trim())
}

/// The steps that install the package in `folder`.
pub fn install_steps(folder: Folder) -> Vec<SetupStep> {
    install::steps(install::top(folder))
}

fn is_test_file(path: &str) -> bool {
    regex!(r"((^|/)(tests?|__tests__)/.*|(^|[/._-])(test|spec))\.[cm]?[jt]sx?$").is_match(path)
}

fn sets_up_a_runner(path: &str) -> bool {
    regex!(r"^(\.mocharc\.\w+|mocha\.opts|\.taprc|(jest|vitest|ava)\.config\.\w+)$").is_match(file_name(path))
}

/// Whether a runner's settings tell it to stop at the first failure.
pub fn bails(folder: Folder) -> bool {
    let setting = regex!(r#"(?m)^[^#/\n]*\b(bail|failFast)["']?\s*:\s*(true|[1-9])|^\s*(--bail|-b)\b"#);
    let is_own = |path: &str| !path.trim_start_matches("test/").contains('/') && sets_up_a_runner(path);
    folder.paths().any(|path| (path == MANIFEST || is_own(path)) && setting.is_match(folder.text(path)))
}

fn depends_on(package: &Value, name: &str) -> bool {
    ["dependencies", "devDependencies"]
        .iter()
        .any(|table| entries(&package[table]).any(|(key, _)| key == name))
}

/// Whether the package's entry point is made by its build, be it committed or not.
fn has_built_entry(folder: Folder, package: &Value) -> bool {
    let entry = package["main"].as_str().or(first_export(&package["exports"]));
    let is_built =
        |(dir, _): (&str, &str)| !folder.has_folder(dir) || dir != "src" && folder.has_folder("src");
    entry.and_then(|path| path.trim_start_matches("./").split_once('/')).is_some_and(is_built)
}

/// `exports` nests by path and by condition.
fn first_export(exports: &Value) -> Option<&str> {
    exports.as_str().or_else(|| entries(exports).find_map(|(_, inner)| first_export(inner)))
}
