//! What a patch may hold.

use std::fmt;
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobSet};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Size, checked};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub max_files: usize,
    pub max_bytes: Size,
    pub protected: Vec<Protected>,
}

impl Patch {
    /// Why a patch may not touch this path, if it may not.
    pub fn protects(&self, path: &str) -> Option<&str> {
        self.protected.iter().find(|rule| rule.path.matches(path)).map(|rule| rule.reason.as_str())
    }
}

/// Written as `{ path, reason }`, or as the path alone.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Protected {
    pub path: PathPattern,
    pub reason: String,
}

impl<'de> Deserialize<'de> for Protected {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            path: PathPattern,
            #[serde(deserialize_with = "checked::reason")]
            reason: String,
        }

        struct PathOrTable;

        impl<'de> de::Visitor<'de> for PathOrTable {
            type Value = Protected;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a path pattern, or a table with `path` and `reason`")
            }

            fn visit_str<E: de::Error>(self, path: &str) -> Result<Protected, E> {
                let path = path.to_owned().try_into().map_err(E::custom)?;
                Ok(Protected { path, reason: "the operator's policy protects it".to_owned() })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Protected, A::Error> {
                let Table { path, reason } = Table::deserialize(de::value::MapAccessDeserializer::new(map))?;
                Ok(Protected { path, reason })
            }
        }

        deserializer.deserialize_any(PathOrTable)
    }
}

/// As in `.gitignore`: a pattern with no slash before its end matches at any depth, and a folder
/// covers all that it holds. Letter case is ignored, as some file systems ignore it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PathPattern {
    text: String,
    globs: Vec<Glob>,
    /// Compiled on first use, which most commands never reach.
    matcher: OnceLock<Option<GlobSet>>,
}

impl PathPattern {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// A pattern too large to compile protects everything.
    pub fn matches(&self, path: &str) -> bool {
        let matcher = self.matcher.get_or_init(|| GlobSet::new(&self.globs).ok());
        matcher.as_ref().is_none_or(|matcher| matcher.is_match(path))
    }
}

impl PartialEq for PathPattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl TryFrom<String> for PathPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path = text.trim().trim_end_matches('/');
        if path.is_empty() || path.starts_with('!') {
            return Err("a protected path is a pattern such as \"migrations/\" or \"*.lock\"".to_owned());
        }
        let depth = if path.contains('/') { "" } else { "**/" };
        let path = path.trim_start_matches("./").trim_start_matches('/');
        let invalid = |error: globset::Error| format!("`{text:.80}` is not a path pattern: {}", error.kind());
        let mut globs = Vec::new();
        // A link in the place of a folder above the path would decide what the path holds.
        let above = path.match_indices('/').map(|(end, _)| path[..end].to_owned());
        let above = above.take_while(|folder| !folder.contains(['*', '?', '[', '{', '\\']));
        for glob in above.chain([format!("{depth}{path}"), format!("{depth}{path}/**")]) {
            let glob = GlobBuilder::new(&glob).literal_separator(true).case_insensitive(true).build();
            globs.push(glob.map_err(invalid)?);
        }
        Ok(Self { text, globs, matcher: OnceLock::new() })
    }
}

impl From<PathPattern> for String {
    fn from(pattern: PathPattern) -> Self {
        pattern.text
    }
}

#[cfg(test)]
mod tests {
    use crate::Policy;

    #[test]
    fn patterns_protect_as_gitignore_would_match() {
        let file = r#"patch.protected = ["*.lock", "db/migrations/", "/Makefile", "keys/**", "*/pins/*"]"#;
        let patch = Policy::overlaid(file, "policy.toml").unwrap().patch;
        for (path, protected) in [
            (".github/workflows/ci.yml", true),
            (".GitHub/Workflows/ci.yml", true),
            (".github/workflows", true),
            (".github/workflows/new\nline.yml", true),
            ("docs/CODEOWNERS", true),
            ("a/b/Cargo.lock", true),
            ("db/migrations/2/up.sql", true),
            ("keys/a/b", true),
            ("Makefile", true),
            (".vscode", true),
            ("db", true),
            (".vscode/settings.json", false),
            ("README", false),
            ("src/Makefile", false),
            ("src/db/migrations/1.sql", false),
            (".github/workflows.md", false),
            ("src/lock.rs", false),
        ] {
            assert_eq!(patch.protects(path).is_some(), protected, "{path}");
        }
    }
}
