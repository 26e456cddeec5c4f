//! What `runner improve` shows as it goes.

use runner_eval::EvalProgress;
use runner_eval::improve::{Delivered, ImproveProgress, ImproveRound};
use runner_record::event::word;

use super::{indented, note, scores};

pub fn show_progress(step: ImproveProgress) {
    match step {
        ImproveProgress::Note(text) => note(console::style(text).bold().for_stderr().to_string()),
        ImproveProgress::Run(log) => drop(super::ProgressDisplay::follow(log)),
        ImproveProgress::Eval(step) => scores::show_progress(step),
        ImproveProgress::Judged(round) => show_round(round),
    }
}

fn show_round(round: &ImproveRound) {
    scores::show_progress(EvalProgress::Ended);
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
