//! What every page shares: the style, the bar, and a policy that lets it make no request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("script.js");

/// Each section has an id, a name, and a body unless there is nothing to show.
pub fn frame<'a>(
    title: &Markup,
    first_screen: &Markup,
    sections: impl IntoIterator<Item = (&'a str, &'a str, Option<Markup>)>,
) -> String {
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
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header.bar {
                    a.brand href="#top" { "runner" }
                    nav aria-label="Sections" { @for (id, name, _) in &sections { a href={ "#" (id) } { (name) } } }
                    button #theme type="button" hidden aria-label="Switch between light and dark" { "◐" }
                }
                main #top {
                    (first_screen)
                    @for (id, name, body) in &sections { section id=(id) { h2 { (name) } (body) } }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string() + "\n"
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
