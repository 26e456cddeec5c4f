//! Dependencies that a project pins outside any registry: a commit in a git repository, or an archive.

use std::collections::BTreeSet;

use regex::regex;

/// A place that fetching such a dependency reads from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Download {
    /// With its port, if the address has one.
    pub host: String,
    pub path: String,
    pub is_git: bool,
    /// The host that the project names. Its requests may be redirected to `host`.
    pub named_host: String,
}

const GITHUB: &str = "github.com";
const GITHUB_ARCHIVES: &str = "codeload.github.com";
const GITHUB_ASSETS: &str = "release-assets.githubusercontent.com";

/// Those that a manifest, a lock file or a command names.
pub fn downloads(text: &str) -> BTreeSet<Download> {
    let text = regex!(r"\bgithub:([\w.-]+/)").replace_all(text, "git+https://github.com/$1");
    let address = regex!(
        r#"(git\+|git = ")?(?:https?|ssh)://(?:[^\s/@"']+@)?([\w.-]+(?::[0-9]+)?)[/:]([\w.~%+/-]+)([@#?]\w|", *(?:rev|tag) *=)?"#
    );
    let mut all = BTreeSet::new();
    for found in address.captures_iter(&text) {
        let (named, path) = (&found[2], &found[3]);
        let mut add = |host: &str, path: &str, is_git| {
            all.insert(Download {
                host: host.to_owned(),
                path: format!("/{path}"),
                is_git,
                named_host: named.to_owned(),
            });
        };
        let archive = regex!(r"^([^/]+/.+?)/(?:-/)?(archive|tarball|zipball|tar\.gz|get|releases/download)/")
            .captures(path);
        if let Some(archive) = archive {
            add(named, path, false);
            match (named, &archive[2]) {
                (GITHUB, "releases/download") => add(GITHUB_ASSETS, "", false),
                (GITHUB, _) => add(GITHUB_ARCHIVES, &archive[1], false),
                _ => {}
            }
        } else if found.get(4).is_some() && (found.get(1).is_some() || path.ends_with(".git")) {
            let repository = path.trim_end_matches('/').trim_end_matches(".git");
            add(named, repository, true);
            add(named, &format!("{repository}.git"), true);
            // Node's package managers take a commit on GitHub as an archive.
            if named == GITHUB && found[4].starts_with('#') {
                add(GITHUB_ARCHIVES, repository, false);
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pinned_dependencies_are_told_from_other_links() {
        let clone = "git forge.test/a/b, git forge.test/a/b.git";
        let commit = "codeload.github.com/a/b, git github.com/a/b, git github.com/a/b.git";
        for (text, expected) in [
            (
                r#""resolved": "https://github.com/a/b/tarball/v1.0","#,
                "codeload.github.com/a/b, github.com/a/b/tarball/v1.0",
            ),
            (r#""resolved": "git+ssh://git@github.com/a/b.git#0a1b","#, commit),
            (r#""b": "github:a/b#0a1b""#, commit),
            ("tarball: https://codeload.github.com/a/b/tar.gz/0a1b}", "codeload.github.com/a/b/tar.gz/0a1b"),
            (r#"resolution: "b@https://forge.test/a/b.git#commit=0a1b""#, clone),
            ("b @ git+https://forge.test/a/b@0a1b", clone),
            (r#"source = { git = "https://forge.test/a/b?rev=0a1b#0a1b" }"#, clone),
            (r#"b = { git = "https://forge.test/a/b.git", rev = "0a1b" }"#, clone),
            (
                "https://forge.test:8443/a/b/-/archive/v1/b.tar.gz#sha256=00",
                "forge.test:8443/a/b/-/archive/v1/b.tar.gz",
            ),
            (r#""url": "git+https://github.com/a/b.git", "bugs": "https://github.com/a/b/issues#new""#, ""),
            (r#""resolved": "https://mirror.test/@a/archive/-/archive-1.0.0.tgz""#, ""),
        ] {
            let shown =
                |one: Download| format!("{}{}{}", if one.is_git { "git " } else { "" }, one.host, one.path);
            assert_eq!(
                downloads(text).into_iter().map(shown).collect::<Vec<_>>().join(", "),
                expected,
                "{text}"
            );
        }
    }
}
