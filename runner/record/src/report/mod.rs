//! `report.html`: one file that makes no request, with every figure taken from the event log.

mod change;
mod findings;
mod ledger;
mod overview;
mod parts;
mod proof;
mod timeline;
mod transcript;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::observer::Verdicts;
use crate::run::words;
use crate::{Run, Untrusted};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("script.js");

/// Another patch on the same base, such as the maintainers' own fix.
pub struct Comparison {
    pub label: Untrusted,
    pub patch: Vec<u8>,
}

pub struct Page<'a> {
    pub run: &'a Run,
    pub patch: &'a [u8],
    /// What the observer found when the folder was sealed.
    pub verdicts: &'a Verdicts,
    pub comparison: Option<&'a Comparison>,
}

impl Page<'_> {
    pub fn render(&self) -> String {
        let run = self.run;
        let sections = [
            ("diff", "Diff", change::section(self.patch, self.comparison, run)),
            ("proof", "Proof", proof::section(run)),
            ("timeline", "Timeline", timeline::section(run)),
            ("findings", "Findings", findings::section(run)),
            ("sandbox", "Sandbox", ledger::sandbox(run)),
            ("cost", "Cost", ledger::cost(run)),
            ("evidence", "Evidence", Some(ledger::evidence(run, self.verdicts))),
            ("transcript", "Transcript", transcript::section(run)),
        ];
        let sections: Vec<(&str, &str, Markup)> =
            sections.into_iter().filter_map(|(id, name, body)| Some((id, name, body?))).collect();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(security_policy());
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta name="referrer" content="no-referrer";
                    link rel="icon" href="data:,";
                    title { (words::outcome(run.result().outcome)) ": " (run.title()) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    header.bar {
                        a.brand href="#top" { "runner" }
                        nav aria-label="Sections" { @for (id, name, _) in &sections { a href={ "#" (id) } { (name) } } }
                        button #theme type="button" hidden aria-label="Switch between light and dark" { "◐" }
                    }
                    main #top {
                        (overview::first_screen(run))
                        @for (id, name, body) in &sections { section id=(id) { h2 { (name) } (body) } }
                    }
                    script { (PreEscaped(SCRIPT)) }
                }
            }
        };
        page.into_string() + "\n"
    }
}

/// Only our own style and script, by digest.
fn security_policy() -> String {
    let digest = |text: &str| STANDARD.encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()));
    format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; img-src data:; base-uri 'none'; \
         form-action 'none'",
        digest(STYLE),
        digest(SCRIPT)
    )
}
