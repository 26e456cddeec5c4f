//! Node packages and workspaces, with npm, pnpm or yarn.

mod install;
mod scripts;

use regex::regex;
use serde_json::Value;

use self::scripts::Scripts;
use super::{Detector, Nested, Offer, Standing};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, entries, file_name};
use crate::project::sources::Sources;
use crate::project::step::{Purpose, Step};
use crate::project::{Ecosystem, HOME, Plan, bash, pairs};

const MANIFEST: &str = "package.json";

pub const NODE: Ecosystem = Ecosystem {
    name: "node",
    programs: &["npm", "node", "npx", "pnpm", "yarn"],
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
        let has_own_command =
            !Scripts::new(&inner.json(MANIFEST), inner.path(MANIFEST)).test_steps().is_empty();
        let searches =
            pathless.is_some_and(|command| regex!(r"\b(jest|vitest)\b|node --test").is_match(command));
        if is_workspace || searches || !has_own_command { Nested::Covered } else { Nested::Apart }
    }

    fn detect(&self, folder: Folder, _sources: &Sources) -> Option<Offer> {
        let built_in =
            folder.paths().find(|path| is_test_file(path) && folder.text(path).contains("node:test"));
        let mut plan = Plan { ecosystems: vec![NODE], ..Plan::default() };
        if !folder.has(MANIFEST) {
            plan.test = Some(folder.choose("node --test", built_in?));
            return Some(Offer { plan, standing: Standing::Guess });
        }
        let package = folder.json(MANIFEST);
        let scripts = Scripts::new(&package, folder.path(MANIFEST));
        let top = install::top(folder);
        plan.setup = install::command(top);
        // What `npm run` would put on the path.
        let up = "../".repeat(folder.and_ancestors().take_while(|at| at.dir != top.dir).count());
        let shared = if up.is_empty() { String::new() } else { format!("$PWD/{up}node_modules/.bin:") };
        let installs = plan.setup.is_some();
        let run = |command: String| {
            let bin = format!("PATH=\"$PWD/node_modules/.bin:{shared}$PATH\"");
            let command = match Step::all(&command, "").as_slice() {
                _ if !installs => command,
                [_] if !command.contains('|') && !command.starts_with('(') => format!("{bin} {command}"),
                _ => format!("(export {bin}; {command})"),
            };
            folder.choose(&command, MANIFEST)
        };

        let mut steps = scripts.test_steps();
        if steps.is_empty() && package["workspaces"].is_null() && !folder.has("pnpm-workspace.yaml") {
            let runner =
                ["vitest", "jest", "mocha", "ava", "tap"].into_iter().find(|name| depends_on(&package, name));
            let runner =
                runner.filter(|_| folder.paths().any(is_test_file)).or(built_in.map(|_| "node --test"));
            steps = Step::all(runner.unwrap_or(""), MANIFEST);
        }
        plan.test = test_command(&steps).map(run);
        plan.bails = bails(folder);
        plan.load = load_command(&steps).map(run);
        plan.build = needs_build(folder, &package, &steps).then(|| scripts.build()).flatten().map(run);
        plan.lint = scripts.lint().map(run);
        plan.format = scripts.format().map(run);

        plan.registries = installs.then_some(NODE).into_iter().collect();
        plan.path = vec![format!("{HOME}/.local/bin")];
        plan.env = install::env();
        plan.offline_env = pairs(&[("npm_config_offline", "true"), ("YARN_ENABLE_NETWORK", "0")]);
        plan.manifests = top.select(|path| file_name(path) == MANIFEST || install::LOCKS.contains(&path));
        Some(Offer { plan, standing: Standing::Declared })
    }
}

fn is_test_file(path: &str) -> bool {
    regex!(r"((^|/)(tests?|__tests__)/.*|(^|[/._-])(test|spec))\.[cm]?[jt]sx?$").is_match(path)
}

fn sets_up_a_runner(path: &str) -> bool {
    regex!(r"^(\.mocharc\.\w+|mocha\.opts|\.taprc|(jest|vitest|ava)\.config\.\w+)$").is_match(file_name(path))
}

/// No flag undoes that in every release of these runners, so it is only noted.
fn bails(folder: Folder) -> bool {
    let setting = regex!(r#"(?m)^[^#/\n]*\b(bail|failFast)["']?\s*:\s*(true|[1-9])|^\s*(--bail|-b)\b"#);
    let is_own = |path: &str| !path.trim_start_matches("test/").contains('/') && sets_up_a_runner(path);
    folder.paths().any(|path| (path == MANIFEST || is_own(path)) && setting.is_match(folder.text(path)))
}

fn depends_on(package: &Value, name: &str) -> bool {
    ["dependencies", "devDependencies"]
        .iter()
        .any(|table| entries(&package[table]).any(|(key, _)| key == name))
}

/// Whether the package's entry point is compiled, and its runner does not compile for itself.
fn needs_build(folder: Folder, package: &Value, steps: &[Step]) -> bool {
    let compiles = regex!(r"\b(jest|vitest|tsx|ts-node|tsc|build|register|strip-types|react-scripts)\b");
    let entry = package["main"].as_str().or(first_export(&package["exports"]));
    let entry = entry.map(|path| path.trim_start_matches("./"));
    let is_generated = |path: &str| path.split_once('/').is_some_and(|(dir, _)| !folder.has_folder(dir));
    !steps.is_empty()
        && entry.is_some_and(is_generated)
        && !steps.iter().any(|step| compiles.is_match(&step.text))
}

/// `exports` nests by path and by condition.
fn first_export(exports: &Value) -> Option<&str> {
    exports.as_str().or_else(|| entries(exports).find_map(|(_, inner)| first_export(inner)))
}

fn test_command(steps: &[Step]) -> Option<String> {
    let texts: Vec<_> = steps.iter().map(with_each_result).collect();
    let all_test = steps.iter().all(|step| step.purpose() == Purpose::Test);
    (!texts.is_empty()).then(|| if all_test { bash::each(texts) } else { texts.join(" && ") })
}

/// A step, changed to run once, to go on after a failure, and to name every test.
fn with_each_result(step: &Step) -> String {
    if step.purpose() != Purpose::Test && step.after("react-scripts").is_none() {
        return step.text.clone();
    }
    // A pipe into a prettifier would hide both the results and the exit code.
    let text = regex!(r"\s*\|\s*(tap-[\w-]+|faucet|tspec|tnyan)\b.*$").replace(&step.text, "");
    let has = |program| step.after(program).is_some();
    if text.contains(['|', '>']) {
        return text.into_owned();
    }
    if has("mocha") || has("_mocha") {
        // The last `--reporter` may be that of a coverage tool in front.
        let at = text.rfind("mocha ").unwrap_or(text.len());
        let own = regex!(r" (-R|--reporter)[ =]\S+| (-b|--bail|-w|--watch)\b").replace_all(&text[at..], "");
        format!("{}{own} --reporter tap", &text[..at])
    } else if has("vitest") {
        let text = regex!(r" (watch|dev|--watch|--ui|--run|--(reporter|bail)[ =]\S+)\b(=\S+)?")
            .replace_all(&text, "");
        format!("{text} --run --reporter=verbose")
    } else if has("jest") || has("react-scripts") {
        format!(
            "{} --verbose",
            regex!(r" (--watchAll|--watch|--bail( [0-9]+)?|--verbose)(=\S+|\b)").replace_all(&text, "")
        )
    } else if has("tap") {
        regex!(r" (-b|--bail)\b").replace_all(&text, "").into_owned()
    } else if has("ava") && !text.contains("--tap") {
        format!("{text} --tap")
    } else {
        text.into_owned()
    }
}

/// For the runners that can load every file and select no test.
fn load_command(steps: &[Step]) -> Option<String> {
    let [step] = steps else { return None };
    let text = with_each_result(step);
    if text.contains(['|', '>']) {
        None
    } else if step.after("jest").is_some() || step.after("vitest").is_some() {
        Some(bash::shows(&format!("NO_COLOR=1 {text} -t 'no such test'"), "Tests:? +[1-9]"))
    } else if step.words.first().is_some_and(|word| word == "mocha")
        && !regex!(r" (-[gf]|--f?grep)\b").is_match(&text)
    {
        Some(format!("{text} --grep 'no such test'"))
    } else {
        None
    }
}
