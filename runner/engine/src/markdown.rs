//! Takes a Markdown document apart, and cuts one without leaving a code block open.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::regex;

/// A heading and the Markdown under it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Section {
    /// Empty for the text before the first heading.
    pub heading: String,
    pub text: String,
}

/// The words of a paragraph, heading or list item. Code spans keep their backticks.
#[derive(Debug, Default, PartialEq)]
pub struct ProseBlock {
    pub text: String,
    /// How many lists it is in.
    pub depth: usize,
    /// It is a list item with a checkbox.
    pub is_task: bool,
}

/// GitHub's dialect, with the place of each event in `markdown`.
pub fn events(markdown: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    Parser::new_ext(markdown, Options::ENABLE_TASKLISTS | Options::ENABLE_GFM).into_offset_iter()
}

/// A line that is all bold counts as a heading, since templates use it as one.
pub fn sections(markdown: &str) -> Vec<Section> {
    let (mut sections, mut heading, mut start) = (Vec::new(), String::new(), 0);
    let mut close = |heading, text: &str| {
        let text = text.replace("\r\n", "\n").trim_matches('\n').to_owned();
        sections.push(Section { heading, text });
    };
    let starts_line = |at: usize| at == 0 || markdown[..at].ends_with('\n');
    for (event, range) in events(markdown).filter(|(_, range)| starts_line(range.start)) {
        let end = match event {
            Event::Start(Tag::Heading { .. }) => Some(range.end),
            Event::Start(Tag::Strong) => {
                regex!(r"^:? *(\r?\n|$)").find(&markdown[range.end..]).map(|rest| range.end + rest.end())
            }
            _ => None,
        };
        if let Some(end) = end.filter(|_| range.start >= start) {
            let words = prose(&markdown[range.clone()]).pop().unwrap_or_default().text;
            close(std::mem::replace(&mut heading, words), &markdown[start..range.start]);
            start = end;
        }
    }
    close(heading, &markdown[start..]);
    sections.retain(|section| !(section.heading.is_empty() && section.text.trim().is_empty()));
    sections
}

/// All but fenced code, with links and images reduced to their words. Indented code counts as prose, which
/// is what it is in a document that is not quite Markdown.
pub fn prose(markdown: &str) -> Vec<ProseBlock> {
    let (mut blocks, mut block, mut is_fenced) = (Vec::new(), ProseBlock::default(), false);
    for (event, _) in events(markdown) {
        let mut depth = block.depth;
        match &event {
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) if !is_fenced => {
                block.text += text
            }
            Event::Code(code) => block.text += &format!("`{code}`"),
            Event::SoftBreak | Event::HardBreak => block.text.push('\n'),
            Event::TaskListMarker(_) => block.is_task = true,
            Event::Start(Tag::CodeBlock(kind)) => is_fenced = kind.is_fenced(),
            Event::End(TagEnd::CodeBlock) => is_fenced = false,
            Event::Start(Tag::List(_)) => depth += 1,
            Event::End(TagEnd::List(_)) => depth = depth.saturating_sub(1),
            _ => {}
        }
        let ends_block = matches!(
            event,
            Event::End(
                TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Item | TagEnd::CodeBlock | TagEnd::HtmlBlock
            )
        );
        if ends_block || depth != block.depth {
            blocks.push(std::mem::replace(&mut block, ProseBlock { depth, ..ProseBlock::default() }));
        }
    }
    blocks.retain(|block| !block.text.trim().is_empty());
    blocks
}

pub fn without_comments(markdown: &str) -> String {
    let (mut kept, mut end) = (String::new(), 0);
    for (event, range) in events(markdown) {
        if matches!(event, Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_)) && range.start >= end {
            kept += &markdown[end..range.start];
            kept += &regex!(r"(?s)<!--.*?(-->|\z)").replace_all(&markdown[range.clone()], "");
            end = range.end;
        }
    }
    kept + &markdown[end..]
}

/// At most `max_chars`, in whole lines: half a code span or an unclosed fence would let foreign text out.
pub fn fit(markdown: &str, max_chars: usize) -> String {
    const CUT: &str = "\n*Cut to fit. The rest is in the run's `summary.md`.*\n";
    let Some((limit, _)) = markdown.char_indices().nth(max_chars) else { return markdown.to_owned() };
    let blocks = blocks_to_close(markdown);
    let cut_at = |end: usize| {
        let open = blocks.iter().filter(|(range, _)| range.start < end && end < range.end);
        let closing: String = open.map(|(_, closing)| closing.as_str()).collect();
        format!("{}{closing}{CUT}", &markdown[..end])
    };
    let mut cuts = markdown[..limit].rmatch_indices('\n').map(|(at, _)| cut_at(at + 1));
    cuts.find(|cut| cut.chars().count() <= max_chars).unwrap_or_else(|| CUT.to_owned())
}

/// Each fenced block and `<details>`, inner ones first, with the text that would close it early.
fn blocks_to_close(markdown: &str) -> Vec<(Range<usize>, String)> {
    let (mut blocks, mut folds) = (Vec::new(), Vec::new());
    for (event, range) in events(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                let fence: String =
                    markdown[range.clone()].chars().take_while(|c| "`~".contains(*c)).collect();
                blocks.push((range, fence + "\n"));
            }
            Event::Html(html) if html.starts_with("<details>") => folds.push(range.start),
            Event::Html(html) if html.starts_with("</details>") => {
                blocks.extend(folds.pop().map(|start| (start..range.end, "\n</details>\n".to_owned())));
            }
            _ => {}
        }
    }
    blocks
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
            let words: String = prose(&cut).into_iter().map(|block| block.text).collect();
            assert!(!words.contains('@') && words.contains("Cut to fit") != (cut == text), "{cut}");
            assert_eq!(cut.contains("<details>"), cut.contains("</details>"), "{cut}");
        }
    }
}
