//! A URL's path, parsed once. The request goes upstream as it was spelled, so a path that servers read in
//! different ways does not parse, and lies under no prefix.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'@').remove(b'+');
/// A server that decodes twice finds a dot, a slash or yet another escape in these.
const NESTED_ESCAPES: [&str; 5] = ["%2e", "%2f", "%5c", "%25", "%u"];

/// Decoded segments, with no empty one at the end. A slash inside a segment was an encoded one.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct UrlPath(Vec<String>);

impl UrlPath {
    /// From a path without its query. `None` if it is ambiguous.
    pub fn parse(path: &str) -> Option<Self> {
        let segments = path.trim_end_matches('/').split('/').skip(1).map(|segment| {
            let decoded = percent_decode_str(segment).decode_utf8().ok()?;
            is_plain(&decoded).then(|| decoded.into_owned())
        });
        segments.collect::<Option<_>>().filter(|_| path.starts_with('/')).map(Self)
    }

    pub fn segments(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// Its first segments.
    pub fn cut(&self, depth: usize) -> Self {
        Self(self.0.iter().take(depth).cloned().collect())
    }

    pub fn join(&self, segment: &str) -> Self {
        Self([&self.0[..], &[segment.to_owned()]].concat())
    }

    /// The longest prefix of both.
    pub fn shared_with(&self, other: &Self) -> Self {
        self.cut(self.0.iter().zip(&other.0).take_while(|(ours, theirs)| ours == theirs).count())
    }

    /// What follows `prefix`, if the path lies under it. Past the prefix, the only slash that may be encoded
    /// is that of npm's `@scope%2fname`, which counts as two segments.
    pub fn under(&self, prefix: &Self) -> Option<Vec<&str>> {
        let rest = self.0.strip_prefix(&prefix.0[..])?;
        let is_clear =
            |segment: &String| segment.matches('/').count() <= usize::from(segment.starts_with('@'));
        rest.iter().all(is_clear).then(|| rest.iter().flat_map(|segment| segment.split('/')).collect())
    }

    /// The prefix that a person would write for it: its folder, unless that is the whole host.
    pub fn folder(&self) -> Self {
        let folder = self.cut(self.depth().saturating_sub(1));
        if folder.depth() > 0 && self.under(&folder).is_some() { folder } else { self.clone() }
    }
}

fn is_plain(segment: &str) -> bool {
    // Some servers end a segment at one of these marks, or trim it, before they look for dots.
    let is_dots = |part: &str| {
        let name = part.split([';', '?', '#']).next().unwrap_or_default().trim();
        !name.is_empty() && name.chars().all(|c| c == '.')
    };
    let lower = segment.to_ascii_lowercase();
    !(segment.split('/').any(is_dots)
        || segment.contains(|c: char| c == '\\' || c.is_control())
        || NESTED_ESCAPES.iter().any(|escape| lower.contains(escape)))
}

impl fmt::Display for UrlPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("/");
        }
        self.0.iter().try_for_each(|segment| write!(f, "/{}", utf8_percent_encode(segment, ESCAPED)))
    }
}

/// As a rule gives it.
impl TryFrom<String> for UrlPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        // Not quoted, since a pasted URL may hold a password.
        Self::parse(text.trim()).filter(|_| !text.contains(['*', '?', '#'])).ok_or(
            "a path is a prefix such as \"/packages/\", with no host, wildcard, query, `..` or backslash",
        )
    }
}

impl From<UrlPath> for String {
    fn from(path: UrlPath) -> Self {
        path.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lies_under(path: &str, prefix: &str) -> bool {
        UrlPath::parse(path).is_some_and(|path| path.under(&UrlPath::parse(prefix).unwrap()).is_some())
    }

    #[test]
    fn a_prefix_matches_whole_segments_however_they_are_spelled() {
        for (path, prefix, expected) in [
            ("/a/b/c", "/a/b/", true),
            ("/a/b", "/a/b/", true),
            ("/a/b/", "/a/b", true),
            ("/%61/%2Bf/c", "/a/+f", true),
            ("/a/b//c..d/.e;f", "/a/b", true),
            ("/a/@scope%2fname", "/a", true),
            ("/a/group%2fproject/c", "/a/group%2Fproject", true),
            ("/anything", "/", true),
            ("/a/bc", "/a/b", false),
            ("/A/b", "/a/b", false),
            ("//a/b", "/a/b", false),
            ("/a;x/b", "/a/b", false),
            ("/a/group/project/c", "/a/group%2Fproject", false),
            ("/a/group%2Fother", "/a/group", false),
        ] {
            assert_eq!(lies_under(path, prefix), expected, "{path} under {prefix}");
        }
    }

    #[test]
    fn an_ambiguous_path_lies_under_no_prefix() {
        let rests = r"../b ./b b/.. %2e%2E/b .%2e/b ..;/b ..%3b/b ..%20/b ..%3f %252e%252e/b %25252e %u002e%u002e
            %c0%ae%c0%ae/b ..%2fb b%2Fc b%252fc @s%2f.. @s%2fb%2fc ..\b b%5cc b%00 b%0d%0a";
        for rest in rests.split_whitespace() {
            assert!(!lies_under(&format!("/a/{rest}"), "/a"), "{rest}");
        }
    }

    #[test]
    fn whatever_parses_reads_back_the_same_and_lies_under_its_folder() {
        let parts = ["/", "/", "a", ".", "%", "2f", "%2f", "%25", "@", "*", "%3f", ";", "é", " ", "\""];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..7)).map(|_| parts[random.usize(..parts.len())]).collect();
            if let Some(path) = UrlPath::parse(&format!("/{text}")) {
                assert_eq!(UrlPath::try_from(path.to_string()).as_ref(), Ok(&path), "{text}");
                assert!(path.under(&path.folder()).is_some(), "{text}");
            }
        }
    }
}
