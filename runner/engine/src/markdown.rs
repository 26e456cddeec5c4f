//! Just enough Markdown to take a document apart, and to cut one without opening a code block.

use std::borrow::Cow;

use crate::pattern::ascii_regex;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Section {
    /// Empty for the text before the first heading.
    pub heading: String,
    pub text: String,
}

/// Follows fenced code blocks, line by line.
#[derive(Default, Clone)]
pub(super) struct Fence(Option<String>);

impl Fence {
    /// Whether the line is code, or a fence around code.
    pub fn covers(&mut self, line: &str) -> bool {
        let bare = line.trim_start_matches(' ');
        let mark = bare.chars().next().filter(|mark| "`~".contains(*mark) && line.len() - bare.len() < 4);
        let rest = mark.map_or(bare, |mark| bare.trim_start_matches(mark));
        let run = &bare[..bare.len() - rest.len()];
        match &self.0 {
            Some(open) if run.starts_with(open) && rest.trim().is_empty() => self.0 = None,
            Some(_) => {}
            None if run.len() >= 3 && !rest.contains('`') => self.0 = Some(run.to_owned()),
            None => return false,
        }
        true
    }
}

/// A line that is all bold counts as a heading, since templates use it as one.
pub(super) fn sections(markdown: &str) -> Vec<Section> {
    let heading = ascii_regex!(r"^(?:#{1,6} +(.*?)[ #]*|\*\*([^*]+)\*\*:? *)$");
    let (mut sections, mut current, mut fence) = (Vec::new(), Section::default(), Fence::default());
    for line in markdown.lines() {
        match (!fence.covers(line)).then(|| heading.captures(line)).flatten() {
            Some(found) => {
                let heading = found.get(1).or(found.get(2)).map_or("", |words| words.as_str()).to_owned();
                sections.push(std::mem::replace(&mut current, Section { heading, text: String::new() }));
            }
            None => current.text.extend([line, "\n"]),
        }
    }
    sections.push(current);
    sections.iter_mut().for_each(|section| section.text = section.text.trim_matches('\n').to_owned());
    sections.retain(|section| !(section.heading.is_empty() && section.text.trim().is_empty()));
    sections
}

pub(super) fn without_comments(markdown: &str) -> Cow<'_, str> {
    ascii_regex!(r"(?s)<!--.*?(-->|\z)").replace_all(markdown, "")
}

/// With each link and image reduced to its words.
pub(super) fn without_links(markdown: &str) -> Cow<'_, str> {
    ascii_regex!(r"!?\[([^\]\[]*)\]\([^)]*\)").replace_all(markdown, "$1")
}

/// At most `max_chars`, in whole lines: half a code span or an unclosed fence would let foreign text out.
pub(super) fn fit(markdown: &str, max_chars: usize) -> String {
    const CUT: &str = "\n*Cut to fit. The rest is in the run's `summary.md`.*\n";
    if markdown.chars().count() <= max_chars {
        return markdown.to_owned();
    }
    let (mut kept, mut length, mut fence, mut is_folded) = (String::new(), 0, Fence::default(), false);
    let closing = |fence: &Fence, is_folded| {
        let fence = fence.0.as_ref().map(|open| format!("{open}\n")).unwrap_or_default();
        format!("{fence}{}{CUT}", if is_folded { "\n</details>\n" } else { "" })
    };
    for line in markdown.lines() {
        let mut fence_after = fence.clone();
        let is_prose = !fence_after.covers(line);
        let folded_after =
            if is_prose && line.contains("details>") { line.starts_with("<details>") } else { is_folded };
        length += line.chars().count() + 1;
        if length + closing(&fence_after, folded_after).len() > max_chars {
            break;
        }
        kept.extend([line, "\n"]);
        (fence, is_folded) = (fence_after, folded_after);
    }
    kept + &closing(&fence, is_folded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heading_inside_code_starts_no_section() {
        let found = sections("intro\n## One\n````\n```\n## not this\n````\n**Two**\ntext\n");
        let headings: Vec<_> = found.iter().map(|section| section.heading.as_str()).collect();
        assert_eq!(headings, ["", "One", "Two"]);
        assert_eq!(found[1].text, "````\n```\n## not this\n````");
    }

    #[test]
    fn a_cut_at_any_length_fits_and_leaves_no_block_open() {
        let text = format!(
            "é\n<details><summary>s</summary>\n\n````\n{}````\n\n</details>\nend",
            "@a ```\n€€\n".repeat(30)
        );
        for max in 80..text.len() {
            let cut = fit(&text, max);
            assert!(cut.chars().count() <= max);
            let mut fence = Fence::default();
            assert!(cut.lines().all(|line| fence.covers(line) || !line.contains('@')));
            assert!(fence.0.is_none() && cut.contains("<details>") == cut.contains("</details>"), "{cut}");
        }
    }
}
