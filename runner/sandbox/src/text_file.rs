//! A text file as a model sees it: UTF-8, with `\n` after each line. What the model writes goes back in the
//! file's own encoding and line ends, or is refused. Errors are in words for the model.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use memchr::memmem::{Finder, find_iter};
use runner_policy::encoding::{self, Encoding};
use similar::{Algorithm, capture_diff_slices_deadline};

const MAX_PLACES: usize = 100;
/// After this long, lines are paired more coarsely.
const PAIRING_TIME: Duration = Duration::from_secs(2);
const USE_THE_SHELL: &str = "Find out its encoding, and make the change with shell_run, as in `iconv -f ENCODING \
    -t UTF-8 FILE > /tmp/text`, an edit of /tmp/text, and `iconv -f UTF-8 -t ENCODING /tmp/text > FILE`.";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LineEnd {
    Lf,
    CrLf,
    Cr,
}

impl LineEnd {
    fn bytes(self) -> &'static [u8] {
        match self {
            Self::Lf => b"\n",
            Self::CrLf => b"\r\n",
            Self::Cr => b"\r",
        }
    }
}

pub struct TextFile {
    /// With `\n` for each line end. Where the encoding is unknown, all other bytes are the file's own.
    body: Vec<u8>,
    ends: Vec<LineEnd>,
    encoding: Option<Encoding>,
}

impl TextFile {
    /// `None` for a binary file.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let decoded = encoding::decode(bytes);
        let encoding = (!decoded.is_lossy).then_some(decoded.encoding);
        let bytes = if encoding.is_some() { decoded.text.as_bytes() } else { bytes };
        if bytes.contains(&0) {
            return None;
        }
        // Among line feeds, a lone carriage return is part of its line.
        let last = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
        let (mut body, mut ends) = (Vec::with_capacity(bytes.len()), Vec::new());
        for line in bytes.split_inclusive(|byte| *byte == last) {
            let (content, end) = match line {
                [content @ .., b'\r', b'\n'] => (content, Some(LineEnd::CrLf)),
                [content @ .., b'\n'] => (content, Some(LineEnd::Lf)),
                [content @ .., b'\r'] if last == b'\r' => (content, Some(LineEnd::Cr)),
                _ => (line, None),
            };
            body.extend(content);
            body.extend(end.map(|_| b'\n'));
            ends.extend(end);
        }
        Some(Self { body, ends, encoding })
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// How the file differs from what [`TextFile::text`] shows, if it does.
    pub fn remark(&self) -> Option<String> {
        let encoding = match self.encoding {
            Some(Encoding::Utf8) => None,
            Some(marked) => Some(format!("The file is {marked}, which the file tools keep.")),
            None => Some(
                "The file is not UTF-8: each \u{FFFD} stands for bytes of another encoding. file_edit can change \
                 its ASCII text; make any other change with shell_run and iconv."
                    .to_owned(),
            ),
        };
        let ends = match Vec::from_iter(BTreeSet::from_iter(&self.ends))[..] {
            [] | [LineEnd::Lf] => None,
            [LineEnd::CrLf] => Some("CRLF"),
            [LineEnd::Cr] => Some("CR"),
            _ => Some("a mix of LF and CRLF"),
        };
        let ends = ends.map(|ends| format!("The file's lines end in {ends}, which the file tools keep."));
        encoding.into_iter().chain(ends).reduce(|one, other| format!("{one} {other}"))
    }

    /// The file's bytes, with `content` for all of its text.
    pub(crate) fn rewrite(&self, content: &str) -> Result<Vec<u8>, String> {
        let content = match self.encoding {
            None => {
                return Err(format!(
                    "the file is not UTF-8, so to write all of it would destroy its other characters. file_edit \
                     can change its ASCII text. Otherwise: {USE_THE_SHELL}"
                ));
            }
            Some(Encoding::Utf8) => content,
            Some(_) => content.strip_prefix('\u{FEFF}').unwrap_or(content),
        };
        Ok(self.store(self.as_shown(content).as_bytes()))
    }

    /// The file's bytes, with `new` in the one place where `old` stands.
    pub(crate) fn replace(&self, old: &str, new: &str) -> Result<Vec<u8>, String> {
        if old.is_empty() {
            return Err("`old` is empty; give the text to replace".to_owned());
        }
        let unfaithful = |why: &str| format!("the file is not UTF-8, and {why}. {USE_THE_SHELL}");
        if self.encoding.is_none() && !(old.is_ascii() && new.is_ascii()) {
            return Err(unfaithful("only ASCII in `old` and `new` can be stored faithfully"));
        }
        let (is_change, old, new) = (old != new, self.as_shown(old), self.as_shown(new));
        if is_change && old == new {
            return Err("this tool keeps a file's line ends; change them with shell_run".to_owned());
        }
        let place = self.only_place(&old)?;
        // In Shift-JIS, GBK and Big5, a character's second byte can look like ASCII from `0` on.
        let follows_lead_byte = self.body[..place].last().is_some_and(|byte| !byte.is_ascii());
        let [old_first, new_first] = [&old, &new].map(|text| text.bytes().next());
        if self.encoding.is_none() && follows_lead_byte && old_first >= Some(b'0') && old_first != new_first {
            return Err(unfaithful("`old` may start in the middle of a character"));
        }
        Ok(self.store(&[&self.body[..place], new.as_bytes(), &self.body[place + old.len()..]].concat()))
    }

    /// A file with no line end yet takes those that it is given.
    fn as_shown(&self, text: &str) -> String {
        if self.ends.is_empty() { text.to_owned() } else { text.replace("\r\n", "\n") }
    }

    fn only_place(&self, old: &str) -> Result<usize, String> {
        let line = |&place: &usize| (1 + find_iter(&self.body[..place], "\n").count()).to_string();
        match places(&self.body, old)[..] {
            [place] => Ok(place),
            [] => Err(match line_apart_from_spaces(&self.text(), old) {
                Some(line) => format!(
                    "`old` is not in the file, but matches at line {line} apart from white space; copy it from there"
                ),
                None => "`old` is not in the file; read the file again and copy the text exactly".to_owned(),
            }),
            ref many => Err(format!(
                "`old` is in the file {}{} times (first on lines {}); add the lines around it, so that it is unique",
                if many.len() == MAX_PLACES { "at least " } else { "" },
                many.len(),
                many.iter().take(5).map(line).collect::<Vec<_>>().join(", ")
            )),
        }
    }

    fn store(&self, body: &[u8]) -> Vec<u8> {
        let lines = lines(body);
        let mut bytes = Vec::with_capacity(body.len() + lines.len());
        for (line, end) in lines.iter().zip(self.ends_for(&lines)) {
            match line.strip_suffix(b"\n") {
                Some(content) => bytes.extend(content.iter().chain(end.bytes())),
                None => bytes.extend(*line),
            }
        }
        match self.encoding {
            Some(encoding) => encoding.encode(&String::from_utf8_lossy(&bytes)),
            None => bytes,
        }
    }

    /// Each line gets the end of the one that it is or replaces, and an added line that of the line before.
    fn ends_for(&self, new: &[&[u8]]) -> Vec<LineEnd> {
        let first = self.ends.first().copied().unwrap_or(LineEnd::Lf);
        if self.ends.iter().all(|end| *end == first) {
            return vec![first; new.len()];
        }
        let deadline = Some(Instant::now() + PAIRING_TIME);
        let steps = capture_diff_slices_deadline(Algorithm::Myers, &lines(&self.body), new, deadline);
        let mut ends = Vec::with_capacity(new.len());
        for step in steps {
            let mut old = step.old_range().filter_map(|line| self.ends.get(line));
            for _ in step.new_range() {
                ends.push(old.next().or(ends.last()).copied().unwrap_or(first));
            }
        }
        ends
    }
}

fn lines(body: &[u8]) -> Vec<&[u8]> {
    body.split_inclusive(|byte| *byte == b'\n').collect()
}

fn line_apart_from_spaces(text: &str, old: &str) -> Option<usize> {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let lines: Vec<String> = text.lines().map(squeeze).collect();
    let mut offset = lines.concat().find(&squeeze(old))?;
    let holds_it = |line: &String| offset.checked_sub(line.len()).map(|rest| offset = rest).is_none();
    lines.iter().position(holds_it).map(|index| index + 1)
}

/// Overlapping places count too, up to a bound that keeps a repetitive file from costing a search for each byte.
fn places(bytes: &[u8], text: &str) -> Vec<usize> {
    let finder = Finder::new(text);
    let after = |&place: &usize| Some(place + 1 + finder.find(bytes.get(place + 1..)?)?);
    std::iter::successors(finder.find(bytes), after).take(MAX_PLACES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENCODINGS: [Encoding; 4] =
        [Encoding::Utf8, Encoding::Utf8WithMark, Encoding::Utf16Le, Encoding::Utf16Be];

    fn edit(bytes: &[u8], old: &str, new: &str) -> Result<Vec<u8>, String> {
        TextFile::parse(bytes).unwrap().replace(old, new)
    }

    fn write(bytes: &[u8], content: &str) -> Result<Vec<u8>, String> {
        TextFile::parse(bytes).unwrap().rewrite(content)
    }

    #[test]
    fn writing_back_what_was_read_changes_no_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", "a", "é", "😀", "\n", "\r\n"];
        for _ in 0..2000 {
            let text: String = (0..random.usize(..20)).map(|_| random.choice(pieces).unwrap()).collect();
            let bytes = random.choice(ENCODINGS).unwrap().encode(&text);
            let file = TextFile::parse(&bytes).unwrap();
            assert_eq!(file.rewrite(&file.text()).unwrap(), bytes, "{text:?}");
        }
    }

    #[test]
    fn a_write_and_an_edit_keep_the_mark_and_the_line_ends() {
        for (encoding, end) in ENCODINGS.iter().flat_map(|it| ["\n", "\r\n", "\r"].map(|end| (it, end))) {
            let saved = |text: &str| encoding.encode(&text.replace('\n', end));
            let (old, new) = (saved("é\nb\nc"), saved("é\nü\nx\nc"));
            assert_eq!(edit(&old, "é\nb", "é\nü\nx").unwrap(), new);
            assert_eq!(write(&old, "é\nü\r\nx\nc").unwrap(), new);
            let is_plain = *encoding == Encoding::Utf8 && end == "\n";
            assert_eq!(TextFile::parse(&old).unwrap().remark().is_none(), is_plain);
        }
        assert_eq!(write(b"\xEF\xBB\xBFa", "\u{FEFF}b").unwrap(), b"\xEF\xBB\xBFb");
        assert_eq!(write(b"", "a\r\nb\n").unwrap(), b"a\r\nb\n");
        assert!(edit(b"a\r\n", "a\r\n", "a\n").unwrap_err().contains("shell_run"));
    }

    #[test]
    fn among_mixed_line_ends_each_line_keeps_its_own() {
        let mixed = b"a\n\nb\r\n\r\nc\nd\r\n";
        assert_eq!(edit(mixed, "b\n\nc", "B\nB\n\nC").unwrap(), b"a\n\nB\r\nB\r\n\r\nC\nd\r\n");
        assert_eq!(write(mixed, "0\na\n\nb\n\nd\ne\n").unwrap(), b"0\na\n\nb\r\n\r\nd\r\ne\r\n");
    }

    #[test]
    fn in_an_unknown_encoding_only_ascii_is_edited() {
        let latin1 = b"size=Gr\xF6\xDFe\r\nmean=rounded\r\n";
        assert_eq!(edit(latin1, "rounded", "a\nb").unwrap(), b"size=Gr\xF6\xDFe\r\nmean=a\r\nb\r\n");
        assert!(TextFile::parse(latin1).unwrap().remark().unwrap().contains("not UTF-8"));
        // The second byte of this Shift-JIS character is a backslash.
        let shift_jis = b"x = \x95\x5Cn\n";
        for refused in [
            edit(latin1, "rounded", "ungefähr"),
            edit(latin1, "Gr\u{FFFD}\u{FFFD}e", "Size"),
            write(latin1, "size=Gr\u{FFFD}\u{FFFD}e\n"),
            edit(shift_jis, "\\n", "/n"),
        ] {
            assert!(refused.unwrap_err().contains("iconv"));
        }
    }

    #[test]
    fn utf16_with_no_mark_or_with_damage_is_binary() {
        assert!([&b"a\0\n\0"[..], b"\xFF\xFEa\0\n"].iter().all(|bytes| TextFile::parse(bytes).is_none()));
    }

    #[test]
    fn an_edit_needs_exactly_one_match() {
        assert!(edit(b"a\nb\na\n", "a", "c").unwrap_err().contains("2 times (first on lines 1, 3)"));
        assert!(edit(b"aaa", "aa", "c").unwrap_err().contains("2 times"));
        assert!(
            edit(&vec![b'a'; 8 << 20], &"a".repeat(100_000), "c").unwrap_err().contains("at least 100 times")
        );
        assert!(edit(b"a", "b", "c").unwrap_err().contains("not in the file"));
        assert!(edit(b"x\n\n\tif a:\n\t\tb\n", "if a:\n    b", "c").unwrap_err().contains("at line 3 apart"));
        assert!(edit(b"a", "", "c").unwrap_err().contains("empty"));
    }
}
