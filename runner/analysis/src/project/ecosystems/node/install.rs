//! Installing a package's dependencies with the package manager that wrote its lock file.

use std::collections::BTreeMap;

use regex::regex;

use super::MANIFEST;
use crate::project::files::{Folder, entries, file_name};
use crate::project::{HOME, Need, SetupStep, bash, pairs};

pub const LOCKS: [&str; 4] = ["pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json"];

/// The folder to install in: the workspace that holds this one, or itself.
pub fn top(folder: Folder) -> Folder {
    let is_workspace =
        |at: &Folder| at.has("pnpm-workspace.yaml") || !at.json(MANIFEST)["workspaces"].is_null();
    if folder.first(&LOCKS).is_some() {
        folder
    } else {
        folder.and_ancestors().find(is_workspace).unwrap_or(folder)
    }
}

pub fn env() -> BTreeMap<String, String> {
    pairs(&[
        ("npm_config_audit", "false"),
        ("npm_config_fund", "false"),
        ("npm_config_prefix", &format!("{HOME}/.local")),
        ("npm_config_update_notifier", "false"),
        // Keeps pnpm from fetching the version that a manifest names, when another had to do.
        ("COREPACK_ENABLE_STRICT", "0"),
        ("HUSKY", "0"),
        ("YARN_ENABLE_TELEMETRY", "0"),
        ("YARN_NODE_LINKER", "node-modules"),
    ])
}

/// Empty for a package with no dependencies.
pub fn steps(top: Folder) -> Vec<SetupStep> {
    if !has_dependencies(top) {
        return Vec::new();
    }
    let version = named(top).map(|(_, version)| version);
    let (command, rebuilder) = match manager(top) {
        "pnpm" => (pnpm(top.text("pnpm-lock.yaml"), version), Some("pnpm")),
        "yarn" => yarn(top.text("yarn.lock"), version),
        _ => (npm(top.first(&LOCKS[2..]).is_some()), Some("npm")),
    };
    let source = top.first(&LOCKS).unwrap_or(MANIFEST);
    let rebuild = rebuilder.map(|manager| top.setup(&rebuild(manager), source, Need::Optional));
    [top.required(&command, source)].into_iter().chain(rebuild).collect()
}

/// npm where there is nothing to install, since no other is installed then.
pub fn manager(top: Folder) -> &'static str {
    match (named(top).as_ref().map(|(name, _)| name.as_str()), top.first(&LOCKS)) {
        _ if !has_dependencies(top) => "npm",
        (Some("yarn"), _) => "yarn",
        (Some("pnpm"), _) => "pnpm",
        (None, Some("yarn.lock")) if !top.has("package-lock.json") => "yarn",
        (None, lock) if lock == Some("pnpm-lock.yaml") || top.has("pnpm-workspace.yaml") => "pnpm",
        _ => "npm",
    }
}

/// The package manager and the version that the manifest asks for.
fn named(top: Folder) -> Option<(String, String)> {
    let package = top.json(MANIFEST);
    let named = regex!(r"^(\w+)@([0-9.]+)").captures(package["packageManager"].as_str()?)?;
    Some((named[1].to_owned(), named[2].to_owned()))
}

fn has_dependencies(top: Folder) -> bool {
    let lists_any = |path: &str| {
        let package = top.json(path);
        let tables = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
        tables.iter().any(|table| entries(&package[table]).next().is_some())
    };
    let is_workspace = top.has("pnpm-workspace.yaml") || !top.json(MANIFEST)["workspaces"].is_null();
    lists_any(MANIFEST)
        || is_workspace && top.paths().filter(|path| file_name(path) == MANIFEST).any(lists_any)
}

/// Install scripts run apart: those that download from outside the registry fail, and tests seldom need them.
fn npm(locked: bool) -> String {
    let install = "npm install --ignore-scripts || npm install --ignore-scripts --legacy-peer-deps";
    if locked { format!("npm ci --ignore-scripts || {install}") } else { install.to_owned() }
}

fn pnpm(lock: &str, version: Option<String>) -> String {
    let major = match regex!(r"lockfileVersion: '?([0-9]+)").captures(lock).as_ref().map(|found| &found[1]) {
        Some("5") => "7",
        Some("6") => "8",
        _ => "10",
    };
    let tool = tool(&format!("pnpm@{}", version.as_deref().unwrap_or(major)));
    // The version that the project names may need a newer Node.
    let older = format!("{} && npm pkg delete packageManager", self::tool(&format!("pnpm@{major}")));
    let install = "pnpm install --ignore-scripts --config.engine-strict=false";
    bash::chain([
        format!("{tool} && pnpm --version || {{ {older}; }}"),
        format!("{install} --frozen-lockfile || {install} --no-frozen-lockfile"),
    ])
}

/// yarn has a registry of its own, so it is pointed at npm's, which is the one that the operator configured.
/// Yarn 1 leaves install scripts to the program that is given beside its command.
fn yarn(lock: &str, version: Option<String>) -> (String, Option<&'static str>) {
    let by_lock = regex!(r"__metadata:\s+version: ([0-9]+)").captures(lock).map(|found| match &found[1] {
        "4" => "2",
        "5" | "6" => "3",
        _ => "4",
    });
    let version = version.as_deref().or(by_lock).unwrap_or("1");
    let registry = "registry=$(npm config get registry)";
    if version.split('.').next() == Some("1") {
        let install = "yarn install --ignore-scripts --ignore-engines --registry \"$registry\"";
        let repoint = r##"sed -i -E "s#(resolved \")https://registry\.[a-z]+\.(com|org)/#\1${registry%/}/#" yarn.lock"##;
        let repoint = if lock.is_empty() { String::new() } else { format!("{repoint} && ") };
        let install = format!("{registry} && {repoint}YARN_REGISTRY=$registry {install}");
        return (bash::chain([tool("yarn@1"), install]), Some("npm"));
    }
    let settings =
        "YARN_NPM_REGISTRY_SERVER=${registry%/} YARN_HTTPS_PROXY=$HTTPS_PROXY YARN_HTTP_PROXY=$HTTP_PROXY";
    let install = format!("{registry} && {settings} yarn install --no-immutable");
    (bash::chain([tool(&format!("@yarnpkg/cli-dist@{version}")), install]), None)
}

/// With the headers that came with Node, if any, since node-gyp would fetch them from outside the registry.
fn rebuild(manager: &str) -> String {
    let prefix = r#"$(node -p 'p = path.resolve(process.execPath, "../.."); fs.existsSync(p + "/include/node/node.h") ? p : ""')"#;
    format!("npm_config_nodedir=${{npm_config_nodedir:-{prefix}}} {manager} rebuild")
}

fn tool(package: &str) -> String {
    format!("npm install --global --prefix {HOME}/.local {package}")
}
