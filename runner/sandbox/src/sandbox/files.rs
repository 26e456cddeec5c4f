//! The file tools. They act inside the sandbox, where a path can reach nothing that a command could not.
//!
//! The outer error of each is a broken sandbox; the inner one is for the model.

use std::time::Duration;

use memchr::memmem::{Finder, find_iter};
use runner_guest::protocol::{Bytes, FileProblem, MAX_FILE, Reply, Request};
use runner_record::{Failure, Untrusted};

use super::Sandbox;
use crate::{Command, channel};

const MAX_EDIT: u64 = 32 << 20;
const MAX_PLACES: usize = 100;
const SEARCH_TIME: Duration = Duration::from_secs(60);
const SEARCH_OUTPUT: usize = 256 << 10;

/// git knows what is ignored; grep serves where git is missing, fails or finds nothing in a named path.
/// A pattern that is no regular expression is taken as plain text.
const SEARCH: &str = r#"
set -o pipefail
dialect=-P
grep -P '' </dev/null 2>/dev/null; [ $? = 2 ] && dialect=-E
grep $dialect -e "$PATTERN" </dev/null 2>/dev/null; [ $? = 2 ] && dialect=-F
[ -e "$PLACE" ] || exit 66
git -c core.quotePath=false --literal-pathspecs grep --untracked --no-color -nI $dialect -e "$PATTERN" -- "$PLACE" 2>/dev/null
case $?$PLACE in 0* | 1.) exit 0 ;; esac
grep -rnIHs $dialect --exclude-dir=.git -e "$PATTERN" -- "$PLACE" | sed 's|^\./||'
[ $? -le 2 ]
"#;
const NO_SUCH_PLACE: i32 = 66;

/// Why a file tool could not do as asked, in words for the model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("there is no such file")]
    NotFound,
    #[error("the file has {size} bytes, more than the {max} that can be read")]
    TooLarge { size: u64, max: u64 },
    #[error("{0}")]
    Other(String),
}

impl FileError {
    pub(super) fn from_guest(problem: FileProblem, max: u64) -> Self {
        match problem {
            FileProblem::NotFound => Self::NotFound,
            FileProblem::TooLarge(size) => Self::TooLarge { size, max },
            FileProblem::Other(why) => Self::Other(Untrusted::new(why).one_line(200).for_terminal()),
        }
    }
}

impl Sandbox {
    /// `path` is absolute, or relative to the repository's root.
    pub async fn read_file(&mut self, path: &str, max: u64) -> Result<Result<Vec<u8>, FileError>, Failure> {
        let max = max.min(MAX_FILE);
        self.channel.allow_reply_of(max);
        match self.guest().call(Request::ReadFile { path: path.to_owned(), max }).await? {
            Reply::File(bytes) if bytes.len() as u64 <= max => Ok(Ok(bytes.into_vec())),
            Reply::Problem(problem) => Ok(Err(FileError::from_guest(problem, max))),
            _ => Err(channel::out_of_turn()),
        }
    }

    /// Makes missing folders, and keeps an existing file's mode.
    pub async fn write_file(&mut self, path: &str, bytes: &[u8]) -> Result<Result<(), FileError>, Failure> {
        if bytes.len() as u64 > MAX_FILE {
            return Ok(Err(FileError::Other(format!("at most {MAX_FILE} bytes can be written"))));
        }
        match self
            .guest()
            .call(Request::WriteFile { path: path.to_owned(), bytes: Bytes::from(bytes) })
            .await?
        {
            Reply::Problem(problem) => Ok(Err(FileError::from_guest(problem, MAX_FILE))),
            reply => channel::done(reply).map(Ok),
        }
    }

    /// Replaces the one place where `old` stands, and keeps every other byte.
    pub async fn edit_file(
        &mut self,
        path: &str,
        old: &str,
        new: &str,
    ) -> Result<Result<(), FileError>, Failure> {
        match self
            .read_file(path, MAX_EDIT)
            .await?
            .and_then(|bytes| edit(&bytes, old, new).map_err(FileError::Other))
        {
            Ok(edited) => self.write_file(path, &edited).await,
            Err(error) => Ok(Err(error)),
        }
    }

    /// Lines of `path:line:text` that match a regular expression; empty when none does.
    pub async fn search(
        &mut self,
        pattern: &str,
        path: Option<&str>,
    ) -> Result<Result<Untrusted, FileError>, Failure> {
        let place = path.filter(|path| !path.is_empty()).unwrap_or(".");
        let command = Command::shell(SEARCH).env("PATTERN", pattern).env("PLACE", place);
        let finished = self.run_unlogged(&command.timeout(SEARCH_TIME).keep_output(SEARCH_OUTPUT)).await?;
        Ok(match finished.exit_code {
            0 => Ok(finished.output),
            NO_SUCH_PLACE => Err(FileError::NotFound),
            _ if finished.timed_out => {
                Err(FileError::Other("the search took too long; narrow it".to_owned()))
            }
            _ => Err(FileError::Other(format!(
                "the search failed: {}",
                finished.output.one_line(200).for_terminal()
            ))),
        })
    }
}

/// Models write `\n` whatever the file has, so in a file with CRLF both texts are taken to mean that.
fn edit(bytes: &[u8], old: &str, new: &str) -> Result<Vec<u8>, String> {
    if old.is_empty() {
        return Err("`old` is empty; give the text to replace".to_owned());
    }
    let crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let newlines = |bytes| find_iter(bytes, "\n").count();
    let is_all_crlf = newlines(bytes) > 0 && newlines(bytes) == find_iter(bytes, "\r\n").count();
    let as_given = !is_all_crlf && !places(bytes, old).is_empty();
    let (old, new) = if as_given { (old.to_owned(), new.to_owned()) } else { (crlf(old), crlf(new)) };
    let line = |&place: &usize| (1 + newlines(&bytes[..place])).to_string();
    match places(bytes, &old)[..] {
        [place] => Ok([&bytes[..place], new.as_bytes(), &bytes[place + old.len()..]].concat()),
        [] => Err(match line_apart_from_spaces(bytes, &old) {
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

fn line_apart_from_spaces(bytes: &[u8], old: &str) -> Option<usize> {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let lines: Vec<String> = String::from_utf8_lossy(bytes).lines().map(squeeze).collect();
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

    #[test]
    fn an_edit_keeps_the_file_s_line_endings() {
        assert_eq!(edit(b"a\r\nb\r\nc", "a\nb", "x\ny").unwrap(), b"x\r\ny\r\nc");
        assert_eq!(edit(b"a\r\nb\r\n", "b", "b\nc").unwrap(), b"a\r\nb\r\nc\r\n");
        assert_eq!(edit(b"a\r\nb\nc\n", "b\nc", "d\ne").unwrap(), b"a\r\nd\ne\n");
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
