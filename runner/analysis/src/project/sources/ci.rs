//! The commands in GitHub Actions, GitLab, Travis, CircleCI and Azure files.

use regex::regex;
use serde_json::Value;

use super::yaml;
use crate::project::files::{Folder, entries, items};
use crate::project::step::Step;

pub fn reads(path: &str) -> bool {
    regex!(r"^(\.github/workflows/[^/]+|\.gitlab-ci|\.travis|\.circleci/config|azure-pipelines)\.ya?ml$")
        .is_match(path)
}

/// The steps that run in this folder. Files named for tests come first.
pub fn steps(folder: Folder) -> Vec<Step> {
    let root = folder.root();
    let mut files = root.select(reads);
    files.sort_by_key(|path| !regex!(r"test|ci\.|lint|check|build|main").is_match(path));
    let mut steps = Vec::new();
    for file in &files {
        let mut scripts = Vec::new();
        collect(&yaml::parse(root.text(file)), "", &mut scripts);
        for (mut dir, script) in scripts {
            for step in Step::all(&script, file) {
                match step.words.as_slice() {
                    [cd, to] if cd == "cd" => dir = tidy(to),
                    _ if dir == folder.dir => steps.push(step),
                    _ => {}
                }
            }
        }
    }
    steps
}

/// Each script under a node, with the folder that it starts in.
fn collect(node: &Value, dir: &str, scripts: &mut Vec<(String, String)>) {
    let own = [&node["working-directory"], &node["defaults"]["run"]["working-directory"]];
    let dir = own.iter().find_map(|dir| dir.as_str()).map_or_else(|| dir.to_owned(), tidy);
    scripts.extend(action(node).map(|script| (dir.clone(), script)));
    for (key, value) in entries(node) {
        let is_script = matches!(key, "run" | "script" | "before_script" | "install" | "command" | "bash");
        let lines: Vec<_> = items(value).chain([value]).filter_map(Value::as_str).collect();
        if is_script && !lines.is_empty() {
            scripts.push((dir.clone(), lines.join("\n")));
        } else if key != "with" {
            collect(value, &dir, scripts);
        }
    }
    items(node).for_each(|item| collect(item, &dir, scripts));
}

/// The command that a well-known action stands for.
fn action(step: &Value) -> Option<String> {
    let name = step["uses"].as_str()?.split('@').next()?.to_lowercase();
    let with = |key: &str| step["with"][key].as_str().unwrap_or("");
    match name.as_str() {
        "actions-rs/cargo" => Some(format!("cargo {} {}", with("command"), with("args"))),
        "actions-rs/clippy-check" => Some(format!("cargo clippy {}", with("args"))),
        "psf/black" => Some("black --check .".to_owned()),
        name if name.ends_with("/ruff-action") => Some("ruff check .".to_owned()),
        name if name.contains("golangci-lint") => Some("golangci-lint run".to_owned()),
        name if name.contains("shellcheck") => Some("shellcheck".to_owned()),
        _ => None,
    }
}

fn tidy(dir: &str) -> String {
    let dir = dir.trim_start_matches("./").trim_end_matches('/');
    if matches!(dir, "." | ".." | "-") { String::new() } else { dir.to_owned() }
}
