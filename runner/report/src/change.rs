//! The diff, alone or beside another.

use std::collections::BTreeSet;

use maud::{Markup, html};
use runner_record::diff::{self, DiffLine, FileDiff, LineKind};
use runner_record::run::words::count;
use runner_record::{Run, Untrusted};

use crate::parts::{escaped, foreign};
use crate::{OtherPatch, marks};

/// Past these a page gets slow, and `fix.patch` has the rest.
const MAX_LINES: usize = 20_000;
const MAX_LINE_BYTES: usize = 4000;
const MAX_UNFOLDED_LINES: usize = 400;

pub fn section(patch: &[u8], comparison: Option<&OtherPatch>, run: &Run) -> Option<Markup> {
    let text = String::from_utf8_lossy(patch);
    let (ours, dropped) = (diff::parse(&text), run.dropped());
    if ours.is_empty() && dropped.is_empty() && comparison.is_none() {
        return None;
    }
    Some(html! {
        @match comparison { Some(other) => (beside(&ours, other)), None => (files(&ours)) }
        @if !dropped.is_empty() {
            h3 { "Left out of the patch" }
            ul.plain { @for it in dropped { li { code { (escaped(&it.path)) } " " span.quiet { (foreign(&it.reason)) } } } }
        }
    })
}

fn beside(ours: &[FileDiff], other: &OtherPatch) -> Markup {
    let text = String::from_utf8_lossy(&other.patch);
    let theirs = diff::parse(&text);
    let paths = |files: &[FileDiff]| files.iter().map(|file| file.path.clone()).collect::<BTreeSet<_>>();
    let (our_paths, their_paths) = (paths(ours), paths(&theirs));
    let shared = our_paths.intersection(&their_paths).count();
    html! {
        p.quiet {
            "Both change " (count(shared, "file")) ". Only ours changes " (our_paths.len() - shared)
            ", and only theirs " (their_paths.len() - shared) "."
        }
        div.pair.wide {
            div { h3 { "Ours" } (files(ours)) }
            div { h3 { "Theirs: " code { (escaped(&other.label.one_line(80))) } } (files(&theirs)) }
        }
    }
}

pub fn stat(added: usize, removed: usize) -> Markup {
    html! { span.stat { span.good { "+" (added) } " " span.bad { "−" (removed) } } }
}

fn files(files: &[FileDiff]) -> Markup {
    let mut room = MAX_LINES;
    html! {
        @if files.is_empty() { p.quiet { "No change." } }
        @for file in files {
            @let shown = &file.lines[..file.lines.len().min(room)];
            @let () = room -= shown.len();
            details.box.file open[shown.len() <= MAX_UNFOLDED_LINES] {
                summary {
                    code { (escaped(&Untrusted::new(&file.path).verbatim())) }
                    @for note in &file.notes { span.tag.quiet { (foreign(note.trim_end_matches(" mode 100644"))) } }
                    (stat(file.count(LineKind::Added), file.count(LineKind::Removed)))
                }
                div.lines { (lines(shown)) }
                @if shown.len() < file.lines.len() {
                    p.note { (count(file.lines.len() - shown.len(), "more line")) " are in the patch file." }
                }
            }
        }
    }
}

fn lines(lines: &[DiffLine]) -> Markup {
    let runs: Vec<_> = lines.chunk_by(|a, b| a.kind == b.kind).collect();
    html! {
        @for (index, run) in runs.iter().enumerate() {
            @let (class, neighbour) = match run[0].kind {
                LineKind::Hunk => ("hunk", None),
                LineKind::Same => ("same", None),
                LineKind::Added => ("add", index.checked_sub(1).map(|at| runs[at]).filter(|it| it[0].kind == LineKind::Removed)),
                LineKind::Removed => ("del", runs.get(index + 1).copied().filter(|it| it[0].kind == LineKind::Added)),
            };
            @for (at, line) in run.iter().enumerate() {
                @let counterpart = neighbour.filter(|it| it.len() == run.len()).map(|it| it[at].text);
                div class=(class) { i data-n=[line.old] {} i data-n=[line.new] {} span { (marked(line.text, counterpart)) } }
            }
        }
    }
}

/// A line, with the parts that differ from its counterpart marked.
fn marked(text: &str, counterpart: Option<&str>) -> Markup {
    let shown =
        |text: &str| escaped(&Untrusted::new(text.replace('\r', "␍")).verbatim().clipped(MAX_LINE_BYTES));
    let Some(other) = counterpart else { return html! { (shown(text)) } };
    html! {
        @for (piece, is_new) in marks::pieces(text, other) { @if is_new { mark { (shown(piece)) } } @else { (shown(piece)) } }
    }
}
