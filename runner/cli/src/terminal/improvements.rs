//! What `runner improve` shows as it goes.

use runner_eval as eval;
use runner_eval::improve::{Delivered, Progress, Round};
use runner_record::event::word;

use super::{indented, note, scores};

pub fn show_progress(step: Progress) {
    match step {
        Progress::Step(text) => note(console::style(text).bold().for_stderr().to_string()),
        Progress::Run(log) => drop(super::Progress::follow(log)),
        Progress::Eval(step) => scores::show_progress(step),
        Progress::Judged(round) => show_round(round),
    }
}

fn show_round(round: &Round) {
    scores::show_progress(eval::Progress::Ended);
    let proposal = &round.proposal;
    let verdict = console::style(word(round.verdict).replace('_', " ")).bold().for_stderr();
    note(format!("\n{verdict}: {}", proposal.title.one_line(200).for_terminal()));
    note(indented(&proposal.diagnosis.clipped(2_000), 2));
    for group in &proposal.causes {
        note(format!("  - {}: {}", word(group.cause), group.summary.one_line(300).for_terminal()));
    }
    note(format!("\n{}\n", indented(&round.patch.clipped(6_000), 4)));
    if let Some(trial) = &round.trial {
        trial
            .overall
            .figures()
            .iter()
            .for_each(|(name, before, after)| note(format!("  {name}: {before} → {after}")));
        note(format!("  {}.", trial.overall.verdict()));
    }
    for objection in &round.objections {
        note(format!("  {}: {}", objection.code, indented(&objection.detail, 4).trim_start()));
    }
}

pub fn show_delivery(delivered: &Delivered) {
    note(format!("  Branch        {}", delivered.branch));
    delivered
        .pull_request
        .iter()
        .for_each(|url| note(format!("  Pull request  {}", url.one_line(300).for_terminal())));
}
