//! The manual and `--help` say only what is true of this build, and the source keeps its shape.

mod commands;
mod imports;
mod keys;
mod links;

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The parts of a Markdown file that make claims.
#[derive(Default)]
struct Page {
    /// From the repository's root.
    name: PathBuf,
    inline_code: Vec<String>,
    /// Each with its language.
    blocks: Vec<(String, String)>,
    links: Vec<String>,
    headings: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let mut page = Self { name: path.strip_prefix(root()).unwrap().into(), ..Self::default() };
        let (markdown, mut text) = (std::fs::read_to_string(path).unwrap(), String::new());
        let mut language = String::new();
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    if let CodeBlockKind::Fenced(named) = kind {
                        language = named.into_string();
                    }
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push((std::mem::take(&mut language), text.clone()))
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string())
                }
                Event::Code(code) => {
                    text += &code;
                    page.inline_code.push(code.into_string());
                }
                Event::Text(more) => text += &more,
                _ => {}
            }
        }
        page
    }

    fn blocks_in<'a>(&'a self, language: &'a str) -> impl Iterator<Item = &'a str> {
        self.blocks.iter().filter(move |(named, _)| named == language).map(|(_, text)| text.as_str())
    }
}

/// Runs `check` on each claim of each page, and fails with all that is untrue.
#[track_caller]
fn check_manual(claims: impl Fn(&Page) -> Vec<String>, check: impl Fn(&Page, &str) -> Result<(), String>) {
    let files = [root(), root().join("docs")].into_iter().flat_map(|dir| std::fs::read_dir(dir).unwrap());
    let paths = files.map(|file| file.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref()));
    let (mut checked, mut untrue) = (0, Vec::new());
    for page in paths.map(|path| Page::read(&path)) {
        for claim in claims(&page) {
            checked += 1;
            untrue.extend(check(&page, &claim).err().map(|why| format!("{:?}: {claim}\n  {why}", page.name)));
        }
    }
    assert!(checked > 0, "nothing was found to check");
    assert!(untrue.is_empty(), "{}", untrue.join("\n"));
}
