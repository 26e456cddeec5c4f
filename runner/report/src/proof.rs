//! The reproduction, the tests and lint, before and after.

use maud::{Markup, html};
use runner_record::Run;
use runner_record::event::{CheckEvidence, Gate, GateResult, Observation, RunKind};
use runner_record::run::words::{self, StatusMark};

use crate::parts::{self, escaped, mark, output};

pub fn section(run: &Run) -> Option<Markup> {
    let has_run = |it: &&GateResult| {
        it.before.is_some() || it.after.is_some() || !it.checks.is_empty() || !it.not_triggered.is_empty()
    };
    let (ran, not_checked): (Vec<_>, _) = (run.gates().filter(has_run).collect(), run.not_checked());
    (!ran.is_empty() || !not_checked.is_empty()).then(|| {
        html! {
            @for result in ran { (gate(run, result)) }
            @if !not_checked.is_empty() {
                div.card id="not-checked" {
                    h3 { "Not checked" }
                    ul.plain { @for it in &not_checked { (parts::not_checked(it, 1000)) } }
                }
            }
        }
    })
}

fn gate(run: &Run, result: &GateResult) -> Markup {
    let (status, why) = run.gate_status(result.gate);
    let (before, after) = match (result.gate, run.start().job) {
        (Gate::Proof, _) => ("Before: the base and the new tests", "After: with the fix"),
        (_, RunKind::Test) => ("Before", "On the repository"),
        _ => ("Before: the base", "After: with the change"),
    };
    let is_open =
        result.gate == Gate::Proof || status != StatusMark::Passed || run.start().job == RunKind::Test;
    html! {
        details.box open[is_open] {
            summary { (mark(status)) b { (words::gate(result.gate)) } span.quiet { (why) } }
            div.inside {
                @if !result.checks.is_empty() { ul.plain { @for evidence in &result.checks { (check(result, evidence)) } } }
                @for command in &result.not_triggered {
                    p.note { "The project's CI does not run " code { (escaped(&words::command(command, 200))) } " for the paths that changed." }
                }
                @if let Some(seen) = result.after.as_ref().or(result.before.as_ref()) { pre.command { (escaped(&seen.command.verbatim())) } }
                div.pair {
                    @if let Some(seen) = &result.before { (pane(before, seen)) }
                    @if let Some(seen) = &result.after { (pane(after, seen)) }
                }
                @if !result.flaky.is_empty() {
                    p { "Flaky: " @for name in &result.flaky { code { (escaped(name)) } " " } }
                }
            }
        }
    }
}

fn check(result: &GateResult, evidence: &CheckEvidence) -> Markup {
    let (status, why) = words::check(result, evidence);
    html! {
        li.finding {
            (mark(status))
            div {
                code { (escaped(&words::command(&evidence.check, 200))) }
                span.quiet { " from " (escaped(&evidence.source.one_line(120))) ": " } (why)
                @if !evidence.rewritten.is_empty() {
                    p.note { "The change rewrites these tests: " @for name in &evidence.rewritten { code { (escaped(name)) } " " } }
                }
            }
        }
    }
}

fn pane(title: &str, seen: &Observation) -> Markup {
    let tone = parts::tone(parts::passed(seen.exit_code == 0 && !seen.timed_out));
    html! {
        div.pane {
            p { b { (title) } span.tag.(tone) { (words::exit(seen)) } }
            (output(&seen.output))
            p.note { "Tree " code { (words::short(&seen.tree)) } ", in a fresh sandbox." }
        }
    }
}
