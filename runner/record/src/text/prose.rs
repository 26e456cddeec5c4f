//! Foreign prose as Markdown that still reads well.
//!
//! Paragraphs, lists, code spans and fenced code are kept, and written anew so that they end where we
//! say. Everything else is escaped.

/// GitHub finds mentions, references and bare links after it has undone escapes, so only a real
/// character breaks them.
const BREAK: char = '\u{200B}';

pub(super) fn markdown(text: &str) -> String {
    let mut lines = text.trim().split('\n');
    let mut out = Vec::new();
    while let Some(line) = lines.next() {
        let line = line.trim();
        let ticks = backticks(line);
        if ticks >= 3 && !line[ticks..].contains('`') && lines.clone().next().is_some() {
            let closes =
                |line: &&str| line.trim().len() >= ticks && backticks(line.trim()) == line.trim().len();
            let code: Vec<_> = lines.by_ref().take_while(|line| !closes(line)).collect();
            // The blank line keeps the fence a fence, whatever the caller wrote before it.
            out.push(format!("\n\n{}", block(&code.join("\n"), "")));
        } else {
            let (marker, rest) = line.split_at(list_marker(line));
            out.push(format!("{marker}{}", inline(rest.trim_start())));
        }
    }
    out.join("\n")
}

pub(super) fn block(text: &str, language: &str) -> String {
    let fence = "`".repeat(longest_backtick_run(text).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end_matches('\n'))
}

pub(super) fn span(text: &str) -> String {
    let ticks = "`".repeat(longest_backtick_run(text) + 1);
    let pad = if ticks.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// The length of a leading `- `, `* ` or `1. `.
fn list_marker(line: &str) -> usize {
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    match (digits, line.get(digits..digits + 2)) {
        (0, Some("- " | "* ")) | (1..=3, Some(". ")) => digits + 2,
        _ => 0,
    }
}

fn inline(line: &str) -> String {
    let mut out = String::new();
    let mut rest = line;
    while let Some(open) = rest.find('`') {
        escape(&rest[..open], &mut out);
        let ticks = backticks(&rest[open..]);
        rest = &rest[open + ticks..];
        match closing_run(rest, ticks) {
            Some(close) => {
                out.push_str(&span(rest[..close].trim()));
                rest = &rest[close + ticks..];
            }
            None => out.push_str(&"&#96;".repeat(ticks)),
        }
    }
    escape(rest, &mut out);
    out
}

/// Where the next run of exactly `ticks` backticks starts.
fn closing_run(text: &str, ticks: usize) -> Option<usize> {
    let mut at = 0;
    loop {
        at += text[at..].find('`')?;
        match backticks(&text[at..]) {
            run if run == ticks => return Some(at),
            run => at += run,
        }
    }
}

fn escape(text: &str, out: &mut String) {
    let is_word = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let follows = |word: &str| {
            let tail = before.len().checked_sub(word.len()).and_then(|start| before.get(start..));
            tail.is_some_and(|tail| tail.eq_ignore_ascii_case(word))
        };
        let next = after.chars().next();
        let before_digit = next.is_some_and(|c| c.is_ascii_digit());
        let starts_block = match c {
            '#' | '>' | '=' | '-' | '+' | ':' => out.is_empty(),
            '.' | ')' => {
                !out.is_empty() && out.len() < 10 && out.bytes().all(|b| b.is_ascii_digit()) && !before_digit
            }
            _ => false,
        };
        match c {
            '<' => out.push_str("&lt;"),
            '&' if is_word(next) || next == Some('#') => out.push_str("&amp;"),
            '_' if is_word(before.chars().next_back()) && is_word(next) => out.push(c),
            '\\' | '*' | '_' | '~' | '[' | ']' | '|' | '$' => out.extend(['\\', c]),
            '.' if follows("www") => out.extend([BREAK, c]),
            _ if starts_block => out.extend(['\\', c]),
            _ => out.push(c),
        }
        let would_link = match c {
            '@' => next.is_some_and(|c| !c.is_whitespace()),
            '#' => before_digit,
            '-' => before_digit && follows("gh"),
            ':' => after.starts_with("//"),
            _ => false,
        };
        if would_link {
            out.push(BREAK);
        }
    }
}

fn backticks(text: &str) -> usize {
    text.bytes().take_while(|&byte| byte == b'`').count()
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
