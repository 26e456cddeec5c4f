//! Reading the files that people write, as their editors really save them.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};

use crate::Size;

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

/// Reads at most `max_bytes`, so a device or an endless pipe is refused quickly too.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, InputError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| {
            let hint = match error.kind() {
                ErrorKind::IsADirectory => "name a file, not a folder",
                ErrorKind::PermissionDenied => "check the file's permissions",
                _ => "check the path",
            };
            InputError::new(format!("could not read {}: {error}", path.display())).hint(hint)
        })?;
    if bytes.len() as u64 > max_bytes {
        let limit = Size::from_bytes(max_bytes);
        return Err(InputError::new(format!("{} is larger than the limit of {limit}", path.display()))
            .hint("check that it is the file you meant, or shorten it"));
    }
    decode(&bytes).map_err(|error| error.at(path.display()))
}

/// UTF-8 or UTF-16, with or without a byte-order mark. Every line ending becomes `\n`. A stray byte
/// of another encoding, such as a Latin-1 name in a comment, becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Result<String, InputError> {
    let text = match bytes {
        [0xEF, 0xBB, 0xBF, rest @ ..] => String::from_utf8_lossy(rest).into_owned(),
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        [1..=0x7F, 0, _, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0, 1..=0x7F, 0, _, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    if text.contains('\0') {
        return Err(not_text());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, InputError> {
    let (pairs, []) = bytes.as_chunks() else { return Err(not_text()) };
    Ok(String::from_utf16_lossy(&pairs.iter().copied().map(unit).collect::<Vec<_>>()))
}

fn not_text() -> InputError {
    InputError::new("this is not a text file").hint("save it as UTF-8 text")
}

const PLAIN_WORDS: [(&str, &str); 4] = [
    ("missing field", "missing key"),
    ("expected u32", "expected a whole number, 0 or more"),
    ("expected u64", "expected a whole number, 0 or more"),
    ("expected f64", "expected a number"),
];

/// Errors name the line and, for an unknown key or value, the nearest known one.
pub fn parse_toml<T: DeserializeOwned>(text: &str, file_name: &str) -> Result<T, InputError> {
    toml::from_str(text).map_err(|error| {
        // The line itself is never quoted, since a mistaken one may hold a key.
        let problem = unknown_word(error.message()).unwrap_or_else(|| {
            let reword = |text: String, (rusts, plain): &(&str, &str)| text.replace(rusts, plain);
            InputError::new(PLAIN_WORDS.iter().fold(error.message().trim().to_owned(), reword))
        });
        let Some(span) = error.span() else { return problem.at(file_name) };
        let line = line_of(text, span.start);
        let slip =
            text.lines().nth(line - 1).and_then(|line| usual_slip(line.trim_start_matches(' '), &problem));
        InputError { hint: problem.hint.or(slip.map(str::to_owned)), ..problem }
            .at(format_args!("{file_name}, line {line}"))
    })
}

/// Mistakes that are hard to see, or that come from pasting.
fn usual_slip(line: &str, problem: &InputError) -> Option<&'static str> {
    if line.starts_with("```") {
        Some("remove the Markdown fence around the text")
    } else if line.contains('\u{A0}') {
        Some("the line has a no-break space; type a plain one in its place")
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("the line has curly quotes; TOML needs straight ones")
    } else if line.starts_with('[') && problem.message.contains("map, expected a sequence") {
        Some("each entry of this list starts with double brackets, as in [[name]]")
    } else if problem.message.starts_with("invalid type: string") && problem.message.contains(" number") {
        Some("write the number with no quotes and no unit")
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

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
fn unknown_word(message: &str) -> Option<InputError> {
    let (kind, rest) = [("key", "unknown field `"), ("value", "unknown variant `")]
        .into_iter()
        .find_map(|(kind, opening)| Some((kind, message.strip_prefix(opening)?)))?;
    let (word, expected) = rest.rsplit_once("`, expected ")?;
    let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    let listing = format!("the {kind}s here are {}", known.join(", "));
    Some(InputError::new(unknown(kind, word, known)).hint(listing))
}

/// "unknown key `memroy`; did you mean `memory`?"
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
            wide("", u16::to_le_bytes),
            wide("", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "a = \"é\"\nb = 2\n");
        }
    }

    #[test]
    fn binary_input_is_refused() {
        assert_eq!(decode(b"\x7fELF\x02\x01\0\0"), Err(not_text()));
        assert_eq!(decode(b"\xFF\xFEa"), Err(not_text()));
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
            ("[a]\nb = 1", "double brackets"),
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
