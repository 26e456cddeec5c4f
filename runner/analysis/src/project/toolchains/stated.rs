//! The versions that a project's own files state: pins in version files, and ranges in manifests.

use regex::{Regex, regex};
use serde_json::Value;

use super::{Range, TOOLS, Tool, Version};
use crate::project::files::{Folder, file_name, items};

const WRAPPER: &str = "gradle/wrapper/gradle-wrapper.properties";
const RUSTUP: [&str; 2] = ["rust-toolchain.toml", "rust-toolchain"];
/// Each has a line for each tool.
const LISTS: [&str; 2] = [".tool-versions", ".sdkmanrc"];
const MISE: [&str; 2] = ["mise.toml", ".mise.toml"];

/// Node's long-term lines, two versions apart from 4.
const NODE_LINES: [&str; 11] = [
    "argon", "boron", "carbon", "dubnium", "erbium", "fermium", "gallium", "hydrogen", "iron", "jod",
    "krypton",
];

/// The first Gradle that runs on each newer JDK.
const GRADLE_FOR_JAVA: [(&str, &str); 9] = [
    ("9.1", "25"),
    ("8.14", "24"),
    ("8.10", "23"),
    ("8.8", "22"),
    ("8.5", "21"),
    ("7.6", "19"),
    ("7.3", "17"),
    ("5.0", "11"),
    ("0", "8"),
];

pub fn reads(path: &str) -> bool {
    let name = file_name(path);
    path.ends_with(WRAPPER)
        || [RUSTUP, LISTS, MISE].concat().contains(&name)
        || TOOLS.iter().any(|tool| tool.version_files.contains(&name))
}

/// What one file says of a toolchain.
pub struct Stated {
    pub range: Range,
    /// The very version, where it names one.
    pub pin: Option<Version>,
    pub source: String,
}

/// A version as version managers and CI's actions take it. `None` for a channel, a URL or anything else.
pub fn named(tool: &Tool, text: &str, source: &str) -> Option<Stated> {
    let text = text.trim().to_lowercase();
    let source = source.to_owned();
    if let (Some(line), "node") = (text.strip_prefix("lts/"), tool.name) {
        let version = |at: usize| Version::find(&(4 + 2 * at).to_string());
        return match NODE_LINES.iter().position(|name| *name == line) {
            Some(at) => named(tool, &version(at)?.to_string(), &source),
            None if line == "*" => {
                Some(Stated { range: Range::at_least(version(NODE_LINES.len() - 1)?), pin: None, source })
            }
            None => None,
        };
    }
    // A JDK is named with its vendor, and up to 8 with a 1 in front.
    let exact = match tool.name {
        "java" => regex!(r"^(?:[a-z][a-z0-9]*-)*(?:1\.)?([0-9]+)(?:[.+_-][\w.+-]*)?$"),
        _ => regex!(r"^(?:v|go|ruby-)?([0-9]+(?:\.[0-9]+){0,2})(?:\.[x*])*$"),
    };
    let Some(exact) = exact.captures(&text) else {
        return Some(Stated { range: Range::parse(&text).filter(|_| !text.is_empty())?, pin: None, source });
    };
    let pin = Version::find(&exact[1])?;
    let line = pin.cut(tool.line_parts);
    // Gradle breaks builds only with a major version, and conda-forge has few of its releases.
    let last = if tool.name == "gradle" { line.cut(1) } else { line };
    Some(Stated { range: Range::lines(line, last), pin: Some(pin), source })
}

/// From the nearest version file.
pub fn pinned(tool: &Tool, folder: Folder) -> Option<Stated> {
    folder.and_ancestors().find_map(|at| {
        pins(tool, at).into_iter().find_map(|(file, text)| named(tool, &text?, &at.path(file)))
    })
}

fn pins(tool: &Tool, folder: Folder) -> Vec<(&'static str, Option<String>)> {
    let is_tool = |name: &str| Tool::named(name) == Some(tool);
    let lines = |file| folder.text(file).lines().filter_map(|line| line.split('#').next());
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let alone =
        |file: &&'static str| (*file, lines(*file).find(|line| !line.trim().is_empty()).map(str::to_owned));
    let mut pins: Vec<_> = tool.version_files.iter().map(alone).collect();
    pins.extend(LISTS.map(|file| {
        let mut entries = lines(file).filter_map(|line| line.trim().split_once([' ', '\t', '=']));
        let versions = entries.find(|(name, _)| is_tool(name));
        (file, versions.and_then(|(_, versions)| Some(versions.split_whitespace().next()?.to_owned())))
    }));
    pins.extend(MISE.map(|file| {
        let entry = &folder.toml(file)["tools"][tool.name];
        (file, items(entry).chain([entry, &entry["version"]]).find_map(text))
    }));
    match tool.name {
        "node" => pins.push(("package.json", text(&folder.json("package.json")["volta"]["node"]))),
        "python" => pins.push(("Pipfile", text(&folder.toml("Pipfile")["requires"]["python_version"]))),
        "rust" => pins.extend(RUSTUP.map(|file| (file, text(&folder.toml(file)["toolchain"]["channel"])))),
        "gradle" => {
            let url = regex!(r"(?m)^\s*distributionUrl\b.*/gradle-([0-9.]+)-");
            pins.insert(0, (WRAPPER, first(url, folder.text(WRAPPER))));
        }
        // Gradle looks for this very JDK, and cannot download it here.
        "java" => pins.extend(["build.gradle", "build.gradle.kts"].map(|file| {
            (
                file,
                first(regex!(r"(?:JavaLanguageVersion\.of|jvmToolchain)\s*\(\s*([0-9]+)"), folder.text(file)),
            )
        })),
        _ => {}
    }
    pins
}

/// What the manifests in `folder` admit.
pub fn required(tool: &Tool, folder: Folder) -> Vec<Stated> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let at_least = |version: Option<String>| version.map(|version| format!(">={version}"));
    let matched = |file, pattern| (file, first(pattern, folder.text(file)));
    let from = |file, pattern| (file, at_least(first(pattern, folder.text(file))));
    let ranges = match tool.name {
        "python" => {
            let project = folder.toml("pyproject.toml");
            vec![
                ("pyproject.toml", text(&project["project"]["requires-python"])),
                ("pyproject.toml", text(&project["tool"]["poetry"]["dependencies"]["python"])),
                matched("setup.cfg", regex!(r"(?m)^python_requires\s*=(.+)")),
                matched("setup.py", regex!(r#"python_requires\s*=\s*["']([^"']+)"#)),
            ]
        }
        "node" => {
            let package = folder.json("package.json");
            let runtimes = &package["devEngines"]["runtime"];
            let runtime = items(runtimes).chain([runtimes]).find(|runtime| runtime["name"] == "node");
            let for_work = runtime.and_then(|runtime| text(&runtime["version"]));
            vec![("package.json", for_work), ("package.json", text(&package["engines"]["node"]))]
        }
        "rust" => {
            let manifest = folder.toml("Cargo.toml");
            let tables = [&manifest["package"], &manifest["workspace"]["package"]];
            let by_edition = tables.iter().any(|table| table["edition"] == "2024").then(|| "1.85".to_owned());
            let stated = tables.iter().find_map(|table| text(&table["rust-version"]));
            vec![("Cargo.toml", at_least(stated.or(by_edition)))]
        }
        "go" => ["go.work", "go.mod"].map(|file| from(file, regex!(r"(?m)^go\s+([0-9.]+)"))).into(),
        "java" => {
            let release = regex!(
                r"<(?:maven\.compiler\.(?:release|source|target)|java\.version|release)>\s*(?:1\.)?([0-9]+)\s*<"
            );
            let source = regex!(
                r#"(?:source|target)Compatibility\s*=?\s*(?:JavaVersion\.VERSION_|["'])?(?:1[._])?([0-9]+)"#
            );
            let builds = ["build.gradle", "build.gradle.kts"].map(|file| from(file, source));
            [from("pom.xml", release), (WRAPPER, java_for_gradle(folder))].into_iter().chain(builds).collect()
        }
        _ => Vec::new(),
    };
    let stated = |(file, range): (&str, Option<String>)| {
        Some(Stated { range: Range::parse(&range?)?, pin: None, source: folder.path(file) })
    };
    ranges.into_iter().filter_map(stated).collect()
}

/// The JDKs that the wrapper's Gradle runs on.
fn java_for_gradle(folder: Folder) -> Option<String> {
    let gradle = pinned(Tool::named("gradle")?, folder)?.pin?;
    let is_from =
        |first: &str| Version::find(first).is_some_and(|first| Range::at_least(first).admits(gradle));
    let (_, newest) = GRADLE_FOR_JAVA.iter().find(|(first, _)| is_from(first))?;
    Some(format!(">={} <={newest}", if is_from("9") { 17 } else { 8 }))
}

fn first(pattern: &Regex, text: &str) -> Option<String> {
    Some(pattern.captures(text)?[1].to_owned())
}
