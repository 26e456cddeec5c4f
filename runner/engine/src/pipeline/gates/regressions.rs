//! The commands that come with a reviewer's blockers. One that passes on the base and fails on the head is an
//! observed regression, which no opinion can lift.

use runner_record::event::{Finding, Observation, ObservedRegression};
use runner_record::run::words;
use runner_record::{Failure, TreeId, Untrusted};

use super::script::run_script;
use crate::workspace::Workspace;

const MAX_COMMANDS: usize = 8;
/// Both runs on each tree must agree, so that chance is not taken for a regression.
const RUNS: usize = 2;
const SHOWN_BYTES: usize = 2_000;
const PURPOSE: &str = "a review finding's command";

/// Runs each blocker's command on both trees, and adds what it showed to the finding.
pub async fn observe(
    workspace: &Workspace,
    trees: [&TreeId; 2],
    said: Vec<(Finding, Option<Untrusted>)>,
) -> Result<(Vec<Finding>, Vec<ObservedRegression>), Failure> {
    let (mut findings, mut regressions, mut commands) = (Vec::new(), Vec::new(), 0);
    for (finding, command) in said {
        let Some(command) = command.filter(|_| finding.blocks()) else {
            findings.push(finding);
            continue;
        };
        commands += 1;
        if commands > MAX_COMMANDS {
            findings.push(with_note(&finding, &format!("Its command was not run: only {MAX_COMMANDS} are.")));
            continue;
        }
        match regression(workspace, trees, &command).await? {
            Ok(seen) => {
                let regression =
                    ObservedRegression { finding: Finding { auto_fixable: true, ..finding }, command };
                findings.push(described(&regression, &seen, "passes on the base, and with the change it"));
                regressions.push(regression);
            }
            Err(why) => {
                let note = format!("Its command {why}:\n{}", command.clipped(SHOWN_BYTES).as_data());
                findings.push(with_note(&finding, &note));
            }
        }
    }
    Ok((findings, regressions))
}

/// A blocker for each of the regressions that `head` still has.
pub async fn still_failing(
    workspace: &Workspace,
    head: &TreeId,
    regressions: &[ObservedRegression],
) -> Result<Vec<Finding>, Failure> {
    let mut findings = Vec::new();
    for regression in regressions {
        let seen = run_script(workspace, head, &regression.command, PURPOSE).await?.seen;
        if seen.exit_code != 0 {
            findings.push(described(regression, &seen, "passes on the base, and with the change it still"));
        }
    }
    Ok(findings)
}

/// How the command failed on the head, or else why it shows no regression.
async fn regression(
    workspace: &Workspace,
    [base, head]: [&TreeId; 2],
    command: &Untrusted,
) -> Result<Result<Observation, &'static str>, Failure> {
    let mut runs = 0;
    loop {
        let (before, after) = tokio::try_join!(
            run_script(workspace, base, command, PURPOSE),
            run_script(workspace, head, command, PURPOSE),
        )?;
        runs += 1;
        return Ok(match (before.seen.exit_code, after.seen.exit_code) {
            (0, 1..) | (0, ..0) if runs < RUNS => continue,
            (0, 1..) | (0, ..0) => Ok(after.seen),
            _ if runs > 1 => Err("ends differently from run to run, so it shows nothing"),
            (_, 0) => Err("passes with the change, so it shows nothing"),
            _ => Err("fails on the base too, so it shows nothing that the change broke"),
        });
    }
}

fn described(regression: &ObservedRegression, seen: &Observation, how: &str) -> Finding {
    let (command, output) = (regression.command.clipped(4 * SHOWN_BYTES), seen.output.clipped(SHOWN_BYTES));
    let note = format!(
        "An observed regression: this command {how} {}.\n$ {}\n{}",
        words::exit(seen),
        command.as_data().trim(),
        output.as_data()
    );
    with_note(&regression.finding, note.trim_end())
}

fn with_note(finding: &Finding, note: &str) -> Finding {
    Finding { message: Untrusted::new(format!("{}\n{note}", finding.message.as_data())), ..finding.clone() }
}
