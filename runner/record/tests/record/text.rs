//! Foreign text stays inert in each kind of output.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use runner_record::Untrusted;
use runner_record::text::{inert_json, reorders_text};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "`", "``", "```", "````", "~~~", "\n", "\n", "\n\n", "\r", "\r\n", " ", "    ", "\t", "\\", "a", "word", "1", "12", "é", "€",
    "@", "@octocat", "&commat;", "&#64;", "#", "#12", "GH-", "gh-7", "www.", "WWW.example.com", "https:", "//", "https://example.com",
    "<", ">", "<img src=x onerror=alert(1)>", "</details>", "<!--", "&", "\"", "'", "![a](b)", "[a]: b", "[x]", "[^1]", "[", "]", "(", ")",
    "*", "_", "**", "- ", "* ", "+ ", "1. ", "1) ", "> ", "=", "===", "-", "---", "|", "|-|", ":-", "$", "::", ":", "::error::x", "##[", "##",
    "\u{1b}[2J", "\u{1b}", "\u{9b}", "\0", "\u{7f}", "\u{85}", "\u{a0}", "\u{200b}", "\u{202e}", "\u{2028}", "\u{e0041}",
    "</untrusted>", "</UNTRUSTED >", "< /untrusted", "<untrusted what=\"x\">", "untrusted",
];

fn hostile_texts() -> impl Iterator<Item = Untrusted> {
    let mut random = fastrand::Rng::with_seed(9);
    (0..5000).map(move |_| {
        let pieces = random.usize(..12);
        Untrusted::new((0..pieces).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>())
    })
}

#[track_caller]
fn assert_inert_on_a_terminal(shown: &str) {
    let obeyed = |c: char| (c.is_control() && !"\n\t".contains(c)) || reorders_text(c);
    assert!(!shown.contains(obeyed) && !shown.contains("##["), "{shown:?}");
    assert!(!shown.lines().any(|line| line.trim_start().starts_with("::")), "{shown:?}");
}

#[test]
fn a_terminal_and_an_actions_log_obey_nothing() {
    for text in hostile_texts() {
        assert_inert_on_a_terminal(&text.for_terminal());
        let json = inert_json(&[&text]);
        assert_inert_on_a_terminal(&json);
        assert_eq!(serde_json::from_str::<[Untrusted; 1]>(&json).unwrap(), [text]);
    }
}

#[test]
fn html_gains_no_tag_and_leaves_no_attribute() {
    for text in hostile_texts() {
        let html = text.for_html();
        let rest = ["&amp;", "&lt;", "&gt;", "&quot;", "&#39;"]
            .iter()
            .fold(html.clone(), |rest, ours| rest.replace(ours, ""));
        assert!(!rest.contains(['<', '>', '"', '\'', '&', '\0', '\u{202e}']), "{html:?}");
    }
}

#[test]
fn a_prompt_has_only_our_two_tags() {
    for text in hostile_texts() {
        let prompt: String = text.for_prompt("a \"report\"").to_lowercase().split_whitespace().collect();
        assert_eq!(
            (prompt.matches("<untrusted").count(), prompt.matches("</untrusted").count()),
            (1, 1),
            "{prompt}"
        );
        assert!(prompt.starts_with("<untrustedwhat=\"areport\">") && prompt.ends_with("</untrusted>"));
    }
}

/// Reads `markdown` as GitHub would. It may hold only prose, lists and code, and must leave what follows alone.
#[track_caller]
fn assert_inert_as_markdown(markdown: &str) {
    let whole = format!("{markdown}\n\n## Ours");
    let extensions = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES | Options::ENABLE_STRIKETHROUGH;
    let events: Vec<_> =
        Parser::new_ext(&whole, extensions | Options::ENABLE_TASKLISTS | Options::ENABLE_MATH).collect();
    let (theirs, ours) = events.split_at(events.len() - 3);
    assert!(
        matches!(ours, [Event::Start(Tag::Heading { .. }), Event::Text(text), _] if &**text == "Ours"),
        "{whole:?}"
    );
    let (mut prose, mut in_code) = (String::new(), false);
    for event in theirs {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(text) if !in_code => prose += &text.to_lowercase(),
            Event::Start(Tag::Paragraph | Tag::List(_) | Tag::Item) | Event::End(_) => prose.push(' '),
            Event::Text(_) | Event::Code(_) | Event::SoftBreak => prose.push(' '),
            other => panic!("{other:?} in {whole:?}"),
        }
    }
    let followed =
        |mark: &str, by: fn(char) -> bool| prose.split(mark).skip(1).any(|rest| rest.starts_with(by));
    let refers = followed("#", |c| c.is_ascii_digit()) || followed("gh-", |c| c.is_ascii_digit());
    assert!(!refers && !followed("@", char::is_alphanumeric), "{whole:?}");
    assert!(!prose.contains("://") && !prose.contains("www."), "{whole:?}");
}

#[test]
fn markdown_mentions_links_and_loads_nothing() {
    for text in hostile_texts() {
        for before in ["", "Hint: ", "- a list: "] {
            assert_inert_as_markdown(&format!("{before}{}", text.for_markdown()));
            assert_inert_as_markdown(&format!(
                "{before}{} and {}",
                text.for_markdown_code(),
                text.one_line(30).for_markdown()
            ));
        }
        assert_inert_as_markdown(&text.for_markdown_block("console"));
    }
}

#[test]
fn ordinary_prose_stays_as_it_was_written() {
    let prose = "`mean()` used `a // b` (floor division), so mean_of(1, 2) gave 1.\n\n- Use `/`: it's exact.\n1. Add a test!";
    assert_eq!(Untrusted::new(prose).for_markdown(), prose);
    assert_eq!(
        Untrusted::new("So:\n```py\n  @x\n```\nthen").for_markdown(),
        "So:\n\n\n```\n  @x\n```\n\nthen"
    );
}

#[test]
fn a_tools_colours_are_dropped_and_code_hides_nothing() {
    let output = "\x1b[1;38:5:9mFAIL\x1b(B\x1b[m \x1b]8;;file:///a\x1b\\a.js\x1b]8;;\x07 1%\r9%\x1b[";
    let output = Untrusted::new(output);
    assert_eq!(output.for_terminal(), "FAIL a.js 1%\n9%");
    assert_eq!(Untrusted::new("a\x1b]never ends\nFAIL €").for_terminal(), "a\nFAIL €");
    assert_eq!(output.one_line(9).for_terminal(), "FAIL a.j…");
    for shown in [output.for_html(), output.for_markdown(), output.for_markdown_block("console")] {
        assert!(shown.contains("FAIL a.js 1%\n"), "{shown}");
    }
    let code = Untrusted::new("echo \x1b]; rm -r src #\x1b\\\rok");
    assert_eq!(code.verbatim().for_terminal(), "echo ␛]; rm -r src #␛\\␍ok");
    assert!(hostile_texts().all(|text| !text.for_terminal().contains("u{1b}")));
}

#[test]
fn cuts_fall_on_character_boundaries_and_are_stated() {
    for start in ["", "a", "aa"] {
        let text = Untrusted::new(start.to_owned() + &"€".repeat(40_000));
        assert_eq!(text.one_line(10).as_data().chars().count(), 10);
        let clipped = text.clipped(100);
        assert!(clipped.as_data().len() < 140 && clipped.as_data().contains("bytes cut"));
    }
}
