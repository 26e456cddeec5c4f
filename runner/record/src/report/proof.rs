//! The reproduction, the tests and lint, before and after.

use maud::{Markup, html};

use super::parts::{self, mark, output};
use crate::Run;
use crate::event::{Gate, GateResult, Job, Observation};
use crate::run::words::{self, Standing};

pub fn section(run: &Run) -> Option<Markup> {
    let ran: Vec<_> =
        run.gates().filter(|result| result.before.is_some() || result.after.is_some()).collect();
    (!ran.is_empty()).then(|| html! { @for result in ran { (gate(run, result)) } })
}

fn gate(run: &Run, result: &GateResult) -> Markup {
    let (standing, why) = run.standing(result.gate);
    let (before, after) = match (result.gate, run.start().job) {
        (Gate::Proof, _) => ("Before: the base and the new tests", "After: with the fix"),
        (_, Job::Test) => ("Before", "On the repository"),
        _ => ("Before: the base", "After: with the change"),
    };
    let is_open = result.gate == Gate::Proof || standing != Standing::Passed || run.start().job == Job::Test;
    html! {
        details.box open[is_open] {
            summary { (mark(standing)) b { (words::gate(result.gate)) } span.quiet { (why) } }
            div.inside {
                @if let Some(seen) = result.after.as_ref().or(result.before.as_ref()) { pre.command { (seen.command) } }
                div.pair {
                    @if let Some(seen) = &result.before { (pane(before, seen)) }
                    @if let Some(seen) = &result.after { (pane(after, seen)) }
                }
                @if !result.flaky.is_empty() {
                    p { "Failed once and then passed: " @for name in &result.flaky { code { (name) } " " } }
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
