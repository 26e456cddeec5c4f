//! Foreign text, and the ways that it may be shown.

mod prose;

use std::borrow::Cow;
use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const ESCAPE: char = '\x1b';
const ESCAPE_MARK: &str = "␛";

/// Text from a repository, a report, a model or a server. It has no `Display` and no `Deref`:
/// each way out is named for the place where the text stays inert.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(description = "")]
pub struct Untrusted(String);

impl Untrusted {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The raw text, to be parsed, compared, handed to a sandbox or made part of other foreign text.
    /// Never to be shown.
    pub fn as_data(&self) -> &str {
        &self.0
    }

    /// For code, of which every character counts. Other text loses its colours when it is shown, and a
    /// carriage return becomes a new line; here both are marked where they stand.
    #[must_use]
    pub fn verbatim(&self) -> Self {
        Self(self.0.replace("\r\n", "\n").replace('\r', "␍").replace(ESCAPE, ESCAPE_MARK))
    }

    /// One line of at most `max_chars` characters, with no colours.
    pub fn one_line(&self, max_chars: usize) -> Self {
        let line = without_escapes(&self.0).split_whitespace().collect::<Vec<_>>().join(" ");
        if line.chars().count() <= max_chars {
            return Self(line);
        }
        Self(line.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect())
    }

    /// About `max_bytes` of the text: its head and tail, with the cut stated between them.
    pub fn clipped(&self, max_bytes: usize) -> Self {
        if self.0.len() <= max_bytes {
            return self.clone();
        }
        let head = self.0.floor_char_boundary(max_bytes / 2);
        let tail = self.0.ceil_char_boundary(self.0.len() - max_bytes / 2);
        Self(format!("{}\n[… {} bytes cut …]\n{}", &self.0[..head], tail - head, &self.0[tail..]))
    }

    /// With no escape sequence, and no workflow command in either form, since any terminal may be an
    /// Actions log.
    pub fn for_terminal(&self) -> String {
        let lines: Vec<_> = self.visible().replace("##[", "## [").split('\n').map(defuse_line).collect();
        lines.join("\n")
    }

    /// Escaped for an element's content or a quoted attribute.
    pub fn for_html(&self) -> String {
        let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
        entities.iter().fold(self.visible(), |text, (plain, entity)| text.replace(*plain, entity))
    }

    /// A fenced block that the text cannot close. It must start a line.
    pub fn for_markdown_block(&self, language: &str) -> String {
        prose::block(&self.visible(), language)
    }

    /// A code span on one line. Not for a table's cell, which a `|` would end.
    pub fn for_markdown_code(&self) -> String {
        prose::span(&self.visible().replace('\n', " "))
    }

    /// Prose that mentions nobody, closes no issue and holds no link, image, heading or HTML. Its code
    /// and its lists are kept. Not for a table's cell.
    pub fn for_markdown(&self) -> String {
        prose::markdown(&self.visible())
    }

    /// Wrapped in tags that the text cannot close, and marked as untrusted.
    pub fn for_prompt(&self, what: &str) -> String {
        let text = self.0.trim_end_matches('\n');
        let mut out = format!("<untrusted what=\"{}\">\n", what.replace(['"', '<', '>', '\n'], " "));
        for (index, piece) in text.split('<').enumerate() {
            let name = piece.trim_start_matches(|c: char| c == '/' || c.is_whitespace());
            let is_our_tag = name.get(..9).is_some_and(|name| name.eq_ignore_ascii_case("untrusted"));
            if index > 0 {
                out.push_str(if is_our_tag { "<\\" } else { "<" });
            }
            out.push_str(piece);
        }
        out + "\n</untrusted>"
    }

    /// A tool's colours dropped, and other control and direction characters spelled out.
    fn visible(&self) -> String {
        let mut out = String::with_capacity(self.0.len());
        for c in without_escapes(&self.0).replace("\r\n", "\n").replace('\r', "\n").chars() {
            if (c.is_control() && c != '\n' && c != '\t') || reorders_text(c) || hides_text(c) {
                let _ = write!(out, "{}", c.escape_unicode());
            } else {
                out.push(c);
            }
        }
        out
    }
}

/// With no colours or other terminal escape sequences.
pub fn without_escapes(output: &str) -> Cow<'_, str> {
    if !output.contains(ESCAPE) {
        return output.into();
    }
    // Line by line, so that a sequence that never ends cannot hide the lines after it.
    let strip = |line: &str| match line.contains(ESCAPE) {
        true => anstream::adapter::strip_str(line).to_string(),
        false => line.to_owned(),
    };
    output.split('\n').map(strip).collect::<Vec<_>>().join("\n").into()
}

/// Indented JSON and a newline, with escapes for whatever a terminal or an Actions log would obey.
pub fn inert_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(value).unwrap_or_default().replace("##[", "##\\u005b");
    let mut out = String::with_capacity(json.len() + 1);
    for c in json.chars().chain(['\n']) {
        if (c.is_control() && c != '\n') || reorders_text(c) {
            let _ = write!(out, "\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out
}

/// Whether a character changes the direction or the line structure of the text around it.
pub fn reorders_text(c: char) -> bool {
    matches!(c, '\u{061C}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Unicode's tag characters, which spell text that no font shows.
fn hides_text(c: char) -> bool {
    matches!(c, '\u{E0000}'..='\u{E007F}')
}

/// Readers differ on what counts as leading space, so anything that is not plain ASCII may be.
fn defuse_line(line: &str) -> String {
    let text = line.trim_start_matches(|c: char| !c.is_ascii_graphic());
    if text.starts_with("::") { line.replacen("::", ": :", 1) } else { line.to_owned() }
}
