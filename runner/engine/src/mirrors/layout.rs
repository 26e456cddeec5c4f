//! Where registry servers keep the files that an index links to, and what a package's path looks like.
//!
//! A private index does not hold the probe's package, so its downloads cannot be learned by watching.

use runner_analysis::project::PackageClient::{self, Cargo, Conda, Go, Maven, Npm, Pip};
use runner_policy::network::{Shape, UrlPath};

const DISTRIBUTIONS: [&str; 6] = [".whl", ".tar.gz", ".zip", ".tar.bz2", ".tgz", ".egg"];

/// The areas that go with this prefix of a registry, each as a prefix and a shape.
pub(super) fn beside(client: PackageClient, prefix: &UrlPath) -> Vec<(UrlPath, Shape)> {
    let up = |levels: usize| prefix.cut(prefix.depth() - levels);
    let anything: Shape = |_| true;
    match (client, &prefix.segments()[..]) {
        // GitLab links by number, whatever the index's address calls the project or group.
        (Pip, [.., "projects" | "groups", name, "packages", "pypi", "simple"]) if !is_number(name) => {
            vec![(up(4), gitlab_distribution)]
        }
        (Pip, [.., "groups", name, "-", "packages", "pypi", "simple"]) if !is_number(name) => {
            vec![(up(5), gitlab_distribution)]
        }
        // GitLab serves a tarball from the project that published it.
        (Npm, [.., "api", "v4", "packages", "npm"]) => vec![(up(2).join("projects"), gitlab_tarball)],
        (Npm, [.., "api", "v4", "groups", _, "-", "packages", "npm"]) => {
            vec![(up(5).join("projects"), gitlab_tarball)]
        }
        (Npm, [.., "api", "v4", "projects", name, "packages", "npm"]) if !is_number(name) => {
            vec![(up(3), gitlab_tarball)]
        }
        // devpi serves a file from the index that an index inherits it from.
        (Pip, [.., _, _, "+simple" | "+f"]) => {
            vec![(up(3), |rest| matches!(rest, [_, _, "+f" | "+e", _, ..]))]
        }
        // Artifactory, Nexus, GitLab and most others give each repository a folder.
        (Pip, [_, _, .., "simple"]) => vec![(up(1), is_distribution), (up(1).join("pypi"), is_release_data)],
        (Pip, [.., "simple"]) => vec![
            (up(1).join("packages"), is_distribution),
            (up(1).join("files"), is_distribution),
            (up(1).join("pypi"), is_release_data),
        ],
        // GitHub Packages, with or without the owner in the address.
        (Npm, [] | [_]) => {
            vec![(prefix.cut(0).join("download"), |rest| matches!(rest, [scope, _, _, _] if is_scope(scope)))]
        }
        // The rest of a checksum database.
        (Go, [.., "lookup"]) => vec![(up(1).join("tile"), anything), (up(1).join("latest"), anything)],
        _ => Vec::new(),
    }
}

/// The paths that the client's protocol has, for a prefix that a registry may share with other things.
pub(super) fn protocol(client: PackageClient) -> Shape {
    match client {
        Pip => |rest| match rest {
            [] | [_] => true,
            [_, between @ .., _] => is_distribution(rest) && between.iter().all(|folder| is_hex(folder)),
        },
        Npm => |rest| match rest {
            // Corepack checks signatures with these keys.
            ["-", rest @ ..] => rest == ["npm", "v1", "keys"],
            [scope, _, rest @ ..] if is_scope(scope) => is_of_npm_package(rest),
            [_, rest @ ..] => is_of_npm_package(rest),
            [] => false,
        },
        Cargo => |rest| match rest {
            ["config.json"] | ["1" | "2", _] => true,
            ["3", first, name] if name.starts_with(first) => true,
            [first, second, name] if name.get(..2) == Some(first) && name.get(2..4) == Some(second) => true,
            [_, version, "download"] => is_version(version),
            [.., file] => file.ends_with(".crate"),
            [] => false,
        },
        Conda => |rest| matches!(rest, ["noarch" | "linux-64" | "linux-aarch64", _, ..]),
        Go => |rest| matches!(rest, [_, .., "@v", _] | [_, .., "@latest"] | ["sumdb", ..]),
        Maven => |rest| match rest {
            [.., file] if file.starts_with("maven-metadata.xml") => true,
            [_, .., artifact, _, file] => file.strip_prefix(artifact).is_some_and(|end| end.starts_with('-')),
            _ => false,
        },
    }
}

fn is_distribution(rest: &[&str]) -> bool {
    let file = rest.last().map_or("", |file| file.trim_end_matches(".metadata"));
    file.contains('-') && DISTRIBUTIONS.iter().any(|end| file.ends_with(end))
}

/// Poetry reads these.
fn is_release_data(rest: &[&str]) -> bool {
    matches!(rest, [_, "json"] | [_, _, "json"])
}

fn is_of_npm_package(rest: &[&str]) -> bool {
    match rest {
        [] | ["latest"] => true,
        [version] => is_version(version),
        ["-", .., file] => file.ends_with(".tgz"),
        _ => false,
    }
}

fn gitlab_distribution(rest: &[&str]) -> bool {
    matches!(rest, [_, "packages", "pypi", "files", _, _] | [_, "-", "packages", "pypi", "files", _, _])
}

fn gitlab_tarball(rest: &[&str]) -> bool {
    matches!(rest, [_, "packages", "npm", .., file] if file.ends_with(".tgz"))
}

fn is_scope(segment: &str) -> bool {
    segment.starts_with('@')
}

pub(super) fn is_version(segment: &str) -> bool {
    segment.starts_with(|c: char| c.is_ascii_digit()) && segment.contains('.')
}

fn is_number(segment: &str) -> bool {
    segment.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn is_hex(segment: &str) -> bool {
    !segment.is_empty() && segment.bytes().all(|byte| byte.is_ascii_hexdigit())
}
