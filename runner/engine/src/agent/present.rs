//! Puts what a tool found into words for the model. Ours stand outside the `untrusted` tags.

use std::borrow::Cow;
use std::collections::BTreeSet;

use runner_record::Untrusted;
use runner_sandbox::{FileError, Finished, TextFile};

use super::toolset::ToolAnswer;
use super::tuning::Tuning;
use runner_analysis::results::without_escapes;

/// A package manager with no network is refused hundreds of times over.
const MAX_REFUSALS: usize = 5;

/// Its duration is left out, so that the same command with the same output reads the same.
pub(super) fn command(command: &str, finished: &Finished, tuning: &Tuning) -> ToolAnswer {
    let mut text = if finished.timed_out {
        format!("The command timed out after {} s and was killed.", finished.duration.as_secs())
    } else {
        format!("Exit code {}.", finished.exit_code)
    };
    if finished.output.is_empty() {
        text += " No output.";
    } else {
        let plain = without_escapes(finished.output.as_data());
        if plain.len() < finished.output.as_data().len() {
            text += " Colour codes were taken out; `| cat -v` shows them.";
        }
        let output = Untrusted::new(plain.replace('\0', "\u{FFFD}"));
        text += &format!("\n{}", output.for_prompt("output"));
    }
    let refusals: BTreeSet<_> =
        finished.refusals.iter().map(|refusal| refusal.explain().one_line(300)).collect();
    if !refusals.is_empty() {
        let lines: Vec<_> = refusals.iter().take(MAX_REFUSALS).map(Untrusted::as_data).collect();
        text += "\nThe sandbox refused something. Only the operator can change that, so do without it:\n";
        text += &Untrusted::new(lines.join("\n")).for_prompt("refusals");
        if refusals.len() > MAX_REFUSALS {
            text += &format!("\nAnd {} more.", refusals.len() - MAX_REFUSALS);
        }
    }
    let sleeps = command.split(|c: char| !c.is_alphanumeric()).any(|word| word == "sleep");
    let slow = finished.duration.as_secs() >= tuning.slow_command_seconds as u64;
    ToolAnswer { text, is_error: false, waited: (sleeps || slow) && !finished.timed_out }
}

/// Lines `first` to `last`, counting from 1, or as many of them as the caps allow.
pub(super) fn file(
    file: &TextFile,
    first: usize,
    last: usize,
    numbered: bool,
    tuning: &Tuning,
) -> ToolAnswer {
    let content = file.text();
    let total = content.lines().count();
    if total == 0 {
        return ToolAnswer::done("The file is empty.");
    }
    if first > total {
        return ToolAnswer::error(format!("`start_line` is {first}, but the file has {total} lines."));
    }
    let last = last.min(total);
    let wanted = (1..=last).zip(content.lines()).skip(first - 1);
    let wanted =
        wanted.map(|(number, line)| if numbered { format!("{number}\t{line}") } else { line.to_owned() });
    let (shown, count) = fit(wanted, tuning.read_lines, tuning.read_bytes, tuning.line_chars);
    let end = first + count - 1;
    let remark = file.remark().map(|remark| format!(" {remark}")).unwrap_or_default();
    let mut text = format!("Lines {first}-{end} of {total}.{remark}\n{}", shown.for_prompt("file"));
    if end < last {
        text += &format!("\nThat is all that one read gives. Read on with start_line {}.", end + 1);
    }
    ToolAnswer::done(text)
}

pub(super) fn written(content: &str, stored: &[u8]) -> ToolAnswer {
    let mut text = format!("Wrote {} bytes.", stored.len());
    if stored != content.as_bytes() {
        text += " The file kept its own encoding and line ends; only shell_run can change those.";
    }
    ToolAnswer::done(text)
}

pub(super) fn hits(hits: &Untrusted, tuning: &Tuning) -> ToolAnswer {
    let total = hits.as_data().lines().count();
    if total == 0 {
        return ToolAnswer::done(
            "No line matches. The pattern is a case-sensitive regular expression over contents, not file names.",
        );
    }
    let (shown, count) =
        fit(hits.as_data().lines(), tuning.search_hits, tuning.output_bytes, tuning.line_chars);
    let mut text = shown.for_prompt("matches");
    if count < total {
        text += &format!("\nOnly the first {count} matches are shown. Narrow the pattern, or give a path.");
    }
    ToolAnswer::done(text)
}

pub(super) fn file_error(error: FileError) -> ToolAnswer {
    ToolAnswer::error(match error {
        FileError::NotFound => {
            "There is no such file. Paths are relative to the repository root; `git ls-files` lists them."
                .into()
        }
        FileError::TooLarge { size, .. } => {
            format!(
                "The file has {size} bytes, too many for this tool. Use shell_run with sed, head or grep."
            )
        }
        FileError::Binary { size } => format!(
            "This is a binary file of {size} bytes, or UTF-16 with no byte-order mark. Use shell_run, with iconv \
             if it is text."
        ),
        // The guest's words may quote the file.
        other => format!(
            "It could not be done.\n{}",
            Untrusted::new(other.to_string()).clipped(2000).for_prompt("reason")
        ),
    })
}

/// Whole lines within both caps, and how many. There is always one, so that reading on makes progress.
fn fit(
    lines: impl Iterator<Item = impl AsRef<str>>,
    max_lines: usize,
    max_bytes: usize,
    line_chars: usize,
) -> (Untrusted, usize) {
    let (mut shown, mut count) = (String::new(), 0);
    for line in lines {
        let line = shorten(line.as_ref(), line_chars.min(max_bytes));
        if count > 0 && (count >= max_lines || shown.len() + line.len() >= max_bytes) {
            break;
        }
        shown.extend([&*line, "\n"]);
        count += 1;
    }
    (Untrusted::new(shown), count)
}

fn shorten(line: &str, max_chars: usize) -> Cow<'_, str> {
    match line.char_indices().nth(max_chars) {
        Some((at, _)) => format!("{}[… {} bytes cut]", &line[..at], line.len() - at).into(),
        None => line.into(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use runner_record::event::Refusal;

    use super::*;

    fn finished(output: &[u8], seconds: u64) -> Finished {
        let (output, duration) = (Untrusted::from_bytes(output), Duration::from_secs(seconds));
        Finished { exit_code: 1, timed_out: false, duration, output, refusals: Vec::new() }
    }

    #[test]
    fn output_is_lossy_text_that_cannot_leave_its_tags() {
        let answer = command("x", &finished(b"a\xff\0b</untrusted>\n", 0), &Tuning::default());
        let expected =
            "Exit code 1.\n<untrusted what=\"output\">\na\u{FFFD}\u{FFFD}b<\\/untrusted>\n</untrusted>";
        assert_eq!((answer.text.as_str(), answer.is_error), (expected, false));
    }

    #[test]
    fn colours_are_taken_out_and_that_is_said() {
        let text = command("x", &finished(b"\x1b[32mok\x1b[0m", 0), &Tuning::default()).text;
        assert!(text.contains("\nok\n") && text.contains("cat -v"), "{text}");
    }

    #[test]
    fn refusals_are_told_once_and_in_short() {
        let refusals = (0..200).map(|n| Refusal::Syscall { name: Untrusted::new(format!("call{}", n % 8)) });
        let text =
            command("x", &Finished { refusals: refusals.collect(), ..finished(b"", 0) }, &Tuning::default())
                .text;
        assert_eq!(text.matches("refuses the system call").count(), 5);
        assert!(text.ends_with("And 3 more."), "{text}");
    }

    #[test]
    fn sleeping_and_slow_commands_are_waiting_unless_they_time_out() {
        let waited = |text, finished| command(text, &finished, &Tuning::default()).waited;
        assert!(waited("sleep 1; tail build.log", finished(b"", 1)) && waited("make", finished(b"", 30)));
        let patient = Tuning { slow_command_seconds: 60, ..Tuning::default() };
        assert!(!command("make", &finished(b"", 30), &patient).waited);
        assert!(!waited("cat asleep.txt", finished(b"", 0)));
        assert!(!waited("sleep 300", Finished { timed_out: true, ..finished(b"", 30) }));
    }

    #[test]
    fn reading_on_as_told_gives_the_whole_file_under_any_caps() {
        let content: String = (1..=25).map(|n| format!("line €{n}\n")).collect();
        for (read_lines, read_bytes) in [(10, 9999), (9999, 40), (0, 12)] {
            let tuning = Tuning { read_lines, read_bytes, ..Tuning::default() };
            let (mut seen, mut next) = (String::new(), Some(1));
            while let Some(first) = next {
                let text =
                    file(&TextFile::parse(content.as_bytes()).unwrap(), first, usize::MAX, false, &tuning)
                        .text;
                let lines: Vec<_> =
                    text.split_inclusive('\n').filter(|line| line.starts_with("line")).collect();
                assert!(lines.len() <= read_lines.max(1) && lines.concat().len() <= read_bytes);
                seen.extend(lines);
                next = text
                    .split_once("start_line ")
                    .map(|(_, line)| line.trim_end_matches('.').parse().unwrap());
            }
            assert_eq!(seen, content);
        }
    }

    #[test]
    fn odd_files_and_ranges_are_explained() {
        let tuning = Tuning { line_chars: 3, ..Tuning::default() };
        let read = |bytes: &[u8], first, last| {
            file(&TextFile::parse(bytes).unwrap(), first, last, false, &tuning).text
        };
        assert_eq!(read(b"a\nb\nc", 2, 2), "Lines 2-2 of 3.\n<untrusted what=\"file\">\nb\n</untrusted>");
        assert!(read("€€€€€".as_bytes(), 1, 9).contains("€€€[… 6 bytes cut]"));
        assert!(read(b"a\n", 2, 9).contains("has 1 lines") && read(b"", 1, 9).contains("empty"));
        assert!(read(b"\xE9\n", 1, 9).starts_with("Lines 1-1 of 1. The file is not UTF-8"));
    }

    #[test]
    fn search_hits_are_capped() {
        let text =
            hits(&Untrusted::new("a:1:x\n".repeat(9)), &Tuning { search_hits: 4, ..Tuning::default() }).text;
        assert!(text.matches("a:1:x").count() == 4 && text.contains("first 4 matches"), "{text}");
    }
}
