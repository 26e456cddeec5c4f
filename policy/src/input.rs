//! Reading the files that people write, as their editors really save them.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};

use crate::{Size, encoding};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct InputError {
    pub message: String,
    pub hint: Option<String>,
}

impl InputError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Names the file, or the place in it, that the error is about.
    #[must_use]
    pub fn at(mut self, place: impl std::fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

/// A file that is too large is refused from its size, unread. A device or a pipe has none, and is read up to
/// the limit.
pub fn read_bytes(path: &Path, max_bytes: u64) -> Result<Vec<u8>, InputError> {
    let unreadable = |error: std::io::Error| {
        let hint = match error.kind() {
            ErrorKind::IsADirectory => "name a file, not a folder",
            ErrorKind::PermissionDenied => "check the file's permissions",
            _ => "check the path",
        };
        InputError::new(format!("could not read {}: {error}", path.display())).hint(hint)
    };
    let file = File::open(path).map_err(unreadable)?;
    let about = file.metadata().map_err(unreadable)?;
    let mut bytes = Vec::new();
    let is_too_large = about.is_file() && about.len() > max_bytes
        || file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes).map_err(unreadable)? as u64
            > max_bytes;
    if is_too_large {
        let limit = Size::from_bytes(max_bytes);
        return Err(InputError::new(format!("{} is larger than the limit of {limit}", path.display()))
            .hint("check that it is the file you meant, or shorten it"));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, InputError> {
    decode(&read_bytes(path, max_bytes)?).map_err(|error| error.at(path.display()))
}

/// UTF-8, or UTF-16 with a byte-order mark. Every line end becomes `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, InputError> {
    let decoded = encoding::decode(bytes);
    let text = with_line_feeds(&decoded.text);
    let problem = if text.contains('\0') {
        "this is not a text file, or is UTF-16 with no byte-order mark".to_owned()
    } else if decoded.is_lossy {
        let line = line_of(&text, text.find('\u{FFFD}').unwrap_or(0));
        format!("line {line} is not {}", decoded.encoding)
    } else {
        return Ok(text);
    };
    Err(InputError::new(problem).hint("save it as UTF-8 text"))
}

/// For other programs' files, which we only look through: a byte of another encoding becomes U+FFFD.
pub fn decode_lossy(bytes: &[u8]) -> String {
    with_line_feeds(&encoding::decode(bytes).text)
}

fn with_line_feeds(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    if text.contains('\r') { text.replace('\r', "\n") } else { text }
}

/// An error is the parser's own, with its line. The line is never quoted, since a mistaken one may hold a key.
pub fn parse_toml<T: DeserializeOwned>(text: &str, file_name: &str) -> Result<T, InputError> {
    toml::from_str(text).map_err(|error| {
        let problem = InputError::new(error.message().trim());
        let Some(span) = error.span() else { return problem.at(file_name) };
        let line = line_of(text, span.start);
        let hint = text.lines().nth(line - 1).and_then(pasting_hint).map(str::to_owned);
        InputError { hint, ..problem }.at(format_args!("{file_name}, line {line}"))
    })
}

/// Names what pasting from a web page leaves in a line, which the parser's error does not explain.
fn pasting_hint(line: &str) -> Option<&'static str> {
    if line.trim_start().starts_with("```") {
        Some("remove the Markdown fence around the text")
    } else if line.contains('\u{A0}') {
        Some("the line has a no-break space; type a plain one in its place")
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("the line has curly quotes; TOML needs straight ones")
    } else {
        None
    }
}

/// For `deserialize_with`. Text that is copied from a web page often has no-break spaces, which look like
/// spaces in every message and are none to a shell.
pub fn command<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match Option::<String>::deserialize(deserializer)? {
        Some(text) if text.contains('\u{A0}') => Err(D::Error::custom("the command has a no-break space")),
        command => Ok(command),
    }
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// A message such as "unknown method `GETT`; did you mean `GET`?".
pub fn unknown<'a>(kind: &str, word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(word, candidates) {
        Some(near) => format!("unknown {kind} `{word:.80}`; did you mean `{near}`?"),
        None => format!("unknown {kind} `{word:.80}`"),
    }
}

/// The candidate that `word` is most like, unless it is like none of them.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.chars().take(80).collect::<String>().to_lowercase().replace('-', "_");
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let shared_part = word.len() > 2 && (word.contains(&candidate) || candidate.contains(&word));
        strsim::normalized_damerau_levenshtein(&word, &candidate) + if shared_part { 0.4 } else { 0.0 }
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(likeness, _)| *likeness >= 0.4)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let saved = "a = \"é\"\r\nb = 2\r\n";
        let wide = |mark: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
            format!("{mark}{saved}").encode_utf16().flat_map(bytes).collect()
        };
        for bytes in [
            saved.as_bytes().to_vec(),
            format!("\u{FEFF}{saved}").into_bytes(),
            wide("\u{FEFF}", u16::to_le_bytes),
            wide("\u{FEFF}", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "a = \"é\"\nb = 2\n");
        }
    }

    #[test]
    fn no_encoding_is_guessed() {
        for (bytes, cause) in [
            (&b"\x7fELF\x02\x01\0\0"[..], "not a text file"),
            (b"a\0=\0", "UTF-16 with no byte-order mark"),
            (b"\xFF\xFEa", "line 1 is not UTF-16LE"),
            (b"a = 1\r\nb = 'Gr\xF6\xDFe'", "line 2 is not UTF-8"),
        ] {
            assert!(decode(bytes).unwrap_err().message.contains(cause), "{cause}");
        }
    }

    #[test]
    fn an_endless_file_is_refused_at_the_limit() {
        let error = read_text(Path::new("/dev/zero"), 1024).unwrap_err();
        assert_eq!(error.message, "/dev/zero is larger than the limit of 1KiB");
    }

    #[test]
    fn slips_that_are_hard_to_see_are_named() {
        for (text, named) in [
            ("```toml\na = []", "Markdown fence"),
            ("a =\u{A0}['b']", "no-break space"),
            ("a = [“b”]", "curly quotes"),
        ] {
            let error =
                parse_toml::<std::collections::BTreeMap<String, Vec<String>>>(text, "file").unwrap_err();
            assert!(error.hint.is_some_and(|hint| hint.contains(named)), "{text}");
        }
    }

    #[test]
    fn nearest_offers_only_what_is_near() {
        let keys = ["memory", "processes", "seconds", "max_files"];
        assert_eq!(nearest("memroy", keys), Some("memory"));
        assert_eq!(nearest("Max-Files", keys), Some("max_files"));
        assert_eq!(nearest("timeout_seconds", keys), Some("seconds"));
        assert_eq!(nearest("zzz", keys), None);
    }
}
