//! Installing a package's dependencies with the package manager that wrote its lock file.

use std::collections::BTreeMap;

use regex::regex;

use super::MANIFEST;
use crate::project::files::{Folder, entries, file_name};
use crate::project::{Chosen, HOME, bash, pairs};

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
        ("npm_config_update_notifier", "false"),
        // Keeps pnpm from fetching the version that a manifest names, when another had to do.
        ("COREPACK_ENABLE_STRICT", "0"),
        ("HUSKY", "0"),
        ("YARN_ENABLE_TELEMETRY", "0"),
        ("YARN_NODE_LINKER", "node-modules"),
    ])
}

/// None for a package with no dependencies.
pub fn command(top: Folder) -> Option<Chosen> {
    let package = top.json(MANIFEST);
    let lists_any = |path: &str| {
        let package = top.json(path);
        let tables = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
        tables.iter().any(|table| entries(&package[table]).next().is_some())
    };
    let is_workspace = top.has("pnpm-workspace.yaml") || !package["workspaces"].is_null();
    let is_member = |path: &&str| *path == MANIFEST || is_workspace && file_name(path) == MANIFEST;
    if !top.paths().filter(is_member).any(lists_any) {
        return None;
    }
    let named =
        package["packageManager"].as_str().and_then(|name| regex!(r"^(\w+)@([0-9.]+)").captures(name));
    let version = named.as_ref().map(|named| named[2].to_owned());
    let lock = top.first(&LOCKS);
    let manager = match (named.as_ref().map(|named| &named[1]), lock) {
        (Some(name), _) => name,
        (None, Some("yarn.lock")) if !top.has("package-lock.json") => "yarn",
        (None, lock) if lock == Some("pnpm-lock.yaml") || top.has("pnpm-workspace.yaml") => "pnpm",
        (None, _) => "npm",
    };
    let command = match manager {
        "pnpm" => pnpm(top.text("pnpm-lock.yaml"), version),
        "yarn" => yarn(top.text("yarn.lock"), version),
        _ => npm(top.first(&LOCKS[2..]).is_some()),
    };
    Some(top.choose(&command, lock.unwrap_or(MANIFEST)))
}

/// Install scripts run apart: those that download from outside the registry fail, and tests seldom need them.
fn npm(locked: bool) -> String {
    let install = "npm install --ignore-scripts || npm install --ignore-scripts --legacy-peer-deps";
    let install = if locked { format!("npm ci --ignore-scripts || {install}") } else { install.to_owned() };
    bash::chain([install, rebuild("npm")])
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
        rebuild("pnpm"),
    ])
}

/// yarn has a registry of its own, so it is pointed at npm's, which is the one that the operator configured.
fn yarn(lock: &str, version: Option<String>) -> String {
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
        return bash::chain([tool("yarn@1"), install, rebuild("npm")]);
    }
    let settings =
        "YARN_NPM_REGISTRY_SERVER=${registry%/} YARN_HTTPS_PROXY=$HTTPS_PROXY YARN_HTTP_PROXY=$HTTP_PROXY";
    let install = format!("{registry} && {settings} yarn install --no-immutable");
    bash::chain([tool(&format!("@yarnpkg/cli-dist@{version}")), install])
}

/// With the headers that came with Node, if any, since node-gyp would fetch them from outside the registry.
fn rebuild(manager: &str) -> String {
    let prefix = r#"$(node -p 'p = path.resolve(process.execPath, "../.."); fs.existsSync(p + "/include/node/node.h") ? p : ""')"#;
    bash::optional(&format!("npm_config_nodedir=${{npm_config_nodedir:-{prefix}}} {manager} rebuild"))
}

fn tool(package: &str) -> String {
    format!("npm install --global --prefix {HOME}/.local {package}")
}
