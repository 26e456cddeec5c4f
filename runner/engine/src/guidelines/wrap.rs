//! Wraps a commit's body as git's users expect.

const COLUMNS: usize = 72;

/// Fills each paragraph and list item. Code, fenced or indented, stays as it is.
pub(super) fn wrap(body: &str) -> String {
    let (mut wrapped, mut is_fenced) = (String::new(), false);
    // The indent of the paragraph or item that the next line may go on with.
    let mut open: Option<usize> = None;
    for line in body.lines() {
        let marker = regex::regex!(r"^ {0,3}([-*]|[0-9]+\.) +").find(line).map(|marker| marker.as_str());
        let is_fence = line.trim_start().starts_with("```");
        is_fenced ^= is_fence;
        let is_indented = line.starts_with([' ', '\t']) && marker.is_none() && open.is_none_or(|it| it == 0);
        if is_fence || is_fenced || is_indented || line.trim().is_empty() {
            wrapped.extend(["\n", line]);
            open = None;
            continue;
        }
        if marker.is_some() || open.is_none() {
            wrapped.extend(["\n", marker.unwrap_or_default()]);
            open = Some(marker.map_or(0, str::len));
        }
        for word in line[marker.map_or(0, str::len)..].split_whitespace() {
            push_word(&mut wrapped, word, open.unwrap_or(0));
        }
    }
    wrapped.trim_start_matches('\n').to_owned()
}

fn push_word(text: &mut String, word: &str, indent: usize) {
    let line_start = text.rfind('\n').map_or(0, |end| end + 1);
    let width = text[line_start..].chars().count();
    if width > indent {
        // At the start of a line, git could take these for a comment, the start of a patch or a trailer.
        let may_start_line = !(word.starts_with(['#', '-']) || word.ends_with(':') && word.contains('-'));
        let line_break = format!("\n{:indent$}", "");
        let last_space = text[line_start..].rfind(' ').filter(|&at| at > indent).map(|at| line_start + at);
        match last_space {
            _ if width + 1 + word.chars().count() <= COLUMNS => text.push(' '),
            _ if may_start_line => text.push_str(&line_break),
            Some(at) if text[at + 1..].chars().all(char::is_alphanumeric) => {
                text.replace_range(at..=at, &line_break);
                text.push(' ');
            }
            _ => text.push(' '),
        }
    }
    text.push_str(word);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_is_filled_and_code_is_kept() {
        let (words, code) = ("word ".repeat(14), format!("    {}", "code ".repeat(20)));
        let line = words.trim_end();
        assert_eq!(wrap(&format!("{words}more\nagain\n\n{code}")), format!("{line}\nmore again\n\n{code}"));
        assert_eq!(wrap(&format!("- {words}more\n- two")), format!("- {line}\n  more\n- two"));
        assert!(wrap(&format!("{words}Signed-off-by: A")).ends_with("\nword Signed-off-by: A"));
    }
}
