//! The eval's `report.html`, which links each run's own.

use maud::{Markup, html};
use runner_record::event::{Outcome, word};
use runner_record::folder;
use runner_record::run::words;
use runner_report::{escaped, foreign};

use crate::{Attempt, EvalComparison, EvalReport, SuccessRate, run_dir};

pub(crate) fn render(report: &EvalReport) -> String {
    let sections = [
        ("comparison", "Comparison", report.comparison.as_ref().map(comparison)),
        ("cases", "Cases", Some(cases(report))),
        ("failures", "What went wrong", failures(report)),
    ];
    let resolved = &report.summary.resolved;
    let title = html! { "Eval: " (resolved.count) " of " (resolved.of) " resolved" };
    runner_report::frame(&title, &first_screen(report, &title), sections)
}

fn first_screen(report: &EvalReport, title: &Markup) -> Markup {
    let summary = &report.summary;
    let spending = [
        ("cost", words::dollars(summary.dollars)),
        ("model calls", words::thousands(summary.model_calls)),
        ("tokens", words::thousands(summary.tokens)),
        ("in runs", words::duration(summary.duration_ms)),
    ];
    html! {
        div.hero {
            h1 { (title) }
            p.facts {
                span { (foreign(&report.setup.model)) }
                span { (words::count(report.cases, "case")) }
                @if report.repeat > 1 { span { (report.repeat) " attempts at each" } }
                @if let Some(shard) = report.shard { span { "shard " (shard.index) " of " (shard.of) } }
                @if report.setup.replayed { span.tag.warn { "recorded replies: this says nothing of a model" } }
            }
            @if let Some(apart) = summary.counted_apart() { p.warn { "Counted apart: " (apart) "." } }
        }
        div.cards {
            (rate("Resolved", &summary.resolved, "Bugs whose hidden checks pass on the patch."))
            (rate("Precision", &summary.precision, "Runs that claimed verified, and are really resolved."))
            (rate("Right abstentions", &summary.right_abstentions, "Reports that want no patch, and got none."))
            div.card {
                h2 { "Spent" }
                dl.figures { @for (name, value) in spending { div { dt { (name) } dd { (value) } } } }
            }
        }
    }
}

fn rate(name: &str, rate: &SuccessRate, meaning: &str) -> Markup {
    let percent = |share: f64| format!("{:.1}%", share * 100.0);
    html! {
        div.card {
            h2 { (name) }
            p.lead { (rate.describe()) }
            @if let (Some(share), Some([low, high])) = (rate.rate, rate.interval) {
                svg.track.accent aria-hidden="true" {
                    rect x=(percent(low)) width=(percent(high - low)) height="100%" opacity="0.3" {}
                    rect x=(percent(share.min(0.99))) width="1%" height="100%" {}
                }
            }
            p.note { (meaning) }
        }
    }
}

fn comparison(compared: &EvalComparison) -> Markup {
    let lists = [
        ("good", "Better", &compared.better),
        ("bad", "Worse", &compared.worse),
        ("quiet", "Unpaired", &compared.unpaired),
    ];
    html! {
        p.lead { (compared.verdict()) "." }
        div.box.scroll tabindex="0" { table {
            thead { tr { th { "On the paired cases" } th { "Before" } th { "This eval" } } }
            tbody { @for (name, before, after) in compared.figures() { tr { th { (name) } td { (before) } td { (after) } } } }
        } }
        @for (tone, name, ids) in lists {
            @if !ids.is_empty() { p.tags { b { (name) } @for id in ids { span.tag.(tone) { (escaped(id)) } } } }
        }
    }
}

fn label(attempt: &Attempt) -> Markup {
    html! { (escaped(&attempt.instance_id.one_line(80))) @if attempt.attempt > 1 { " #" (attempt.attempt) } }
}

fn grade(attempt: &Attempt) -> Markup {
    let tone = match attempt.grade.is_right() {
        Some(true) => "good",
        Some(false) => "bad",
        None if attempt.grade.is_error() => "warn",
        None => "quiet",
    };
    html! { span.tag.(tone) { (attempt.grade.words()) } }
}

fn cases(report: &EvalReport) -> Markup {
    let link = |attempt: &Attempt| {
        run_dir("".as_ref(), &attempt.instance_id, attempt.attempt).join(folder::REPORT).display().to_string()
    };
    let is_false_claim =
        |it: &Attempt| it.outcome == Some(Outcome::Verified) && it.grade.is_right() == Some(false);
    html! {
        div.box.scroll tabindex="0" { table {
            thead { tr { @for name in ["Case", "Grade", "The run said", "Calls", "Cost", "Time"] { th { (name) } } } }
            tbody { @for attempt in &report.attempts { tr {
                th { div.tags.mono {
                    @if attempt.run_dir.is_some() { a href=(link(attempt)) { (label(attempt)) } } @else { span { (label(attempt)) } }
                } }
                td { (grade(attempt)) }
                td.bad[is_false_claim(attempt)] { (attempt.outcome.map(word).unwrap_or_default()) }
                td { (attempt.model_calls) }
                td { (words::dollars(attempt.dollars)) }
                td { (words::duration(attempt.duration_ms)) }
            } } }
        } }
    }
}

fn failures(report: &EvalReport) -> Option<Markup> {
    let went_wrong = |attempt: &&Attempt| attempt.grade.is_error() || attempt.grade.is_right() == Some(false);
    let failed: Vec<_> = report.attempts.iter().filter(went_wrong).collect();
    let list = html! {
        @for attempt in &failed {
            details.box {
                summary { (grade(attempt)) b { (label(attempt)) } span.gist { (escaped(&attempt.detail.one_line(200))) } }
                div.inside {
                    p.prose { (escaped(&attempt.detail)) }
                    p.note { "The run's reason code: " (foreign(&attempt.reason_code.to_string())) }
                    @if !attempt.grader_output.is_empty() { pre tabindex="0" { (escaped(&attempt.grader_output)) } }
                }
            }
        }
    };
    (!failed.is_empty()).then_some(list)
}
