//! Every gate passed on the final tree, or a person waived it; and each pass has its evidence in the log.

use std::collections::BTreeMap;

use runner_policy::Stage;

use super::{Checked, Doubt, each_entry, ensure, fail};
use crate::event::*;
use crate::run::words::short;
use crate::{Run, Untrusted};

struct Sandbox {
    stage: Stage,
    tree: Option<String>,
    running: Untrusted,
    /// Each command, its exit code, and whether it timed out.
    endings: Vec<(Untrusted, i32, bool)>,
    /// Whether it ran a reproduction, which is model-written.
    ran_proof: bool,
}

#[derive(Default)]
struct Evidence {
    sandboxes: BTreeMap<u32, Sandbox>,
    commands: BTreeMap<CommandKind, Untrusted>,
    role: Option<Role>,
    /// The reviewer's latest submissions.
    review_calls: Vec<CallRecord>,
    /// The arguments of the one that was taken since the last edit or review.
    review: Option<Untrusted>,
}

pub(super) fn check(run: &Run) -> Checked {
    let mut evidence = Evidence::default();
    each_entry(run, |before, event| evidence.step(before, event))?;
    let Some(decision) = run.decision().filter(|decision| decision.outcome.passed()) else {
        return Ok(format!("the run claims no pass: it ended as {}", word(run.result().outcome)));
    };
    settled(run, decision.outcome)?;
    let tree = run.head().map(|head| format!(" on the tree {}", short(&head.tree))).unwrap_or_default();
    let waived: Vec<_> = run.waivers().map(|waiver| word(waiver.gate)).collect();
    Ok(match waived.is_empty() {
        true => format!("every gate passed{tree}"),
        false => format!("a person waived {}, and every other gate passed{tree}", waived.join(" and ")),
    })
}

fn settled(run: &Run, outcome: Outcome) -> Result<(), Doubt> {
    let job = run.start().job;
    if matches!(job, Job::Fix | Job::Gate) {
        let changed =
            run.subject().zip(run.head()).is_some_and(|(subject, head)| subject.base.tree != head.tree);
        ensure(changed, "the run passes with no change")?;
    }
    for &gate in job.gates() {
        let name = word(gate);
        if run.waiver(gate).is_some() {
            ensure(outcome == Outcome::Accepted, format!("the outcome is verified, but {name} was waived"))?;
        } else {
            let passed = run.gate(gate).is_some_and(|result| result.passed);
            ensure(passed, format!("the {name} gate did not pass on the final tree, and nobody waived it"))?;
        }
    }
    Ok(())
}

fn on_head(run: &Run, gate: Gate, tree: &str) -> Result<(), Doubt> {
    match run.head() {
        Some(head) if head.tree != tree => fail(format!(
            "the {} gate names the tree {}, but the head is {}",
            word(gate),
            short(tree),
            short(&head.tree)
        )),
        _ => Ok(()),
    }
}

impl Evidence {
    fn step(&mut self, before: &Run, event: &Event) -> Result<(), Doubt> {
        match event {
            Event::SandboxStarted { sandbox, stage, tree, .. } => {
                let started = Sandbox {
                    stage: *stage,
                    tree: tree.clone(),
                    running: Untrusted::default(),
                    endings: Vec::new(),
                    ran_proof: false,
                };
                self.sandboxes.insert(*sandbox, started);
            }
            Event::CommandStarted { sandbox, command } => {
                self.sandboxes.entry(*sandbox).and_modify(|sandbox| sandbox.running = command.clone());
            }
            Event::CommandFinished(end) => {
                if let Some(sandbox) = self.sandboxes.get_mut(&end.sandbox) {
                    sandbox.endings.push((
                        std::mem::take(&mut sandbox.running),
                        end.exit_code,
                        end.timed_out,
                    ));
                }
            }
            Event::CommandsChosen { choices } => {
                self.commands = choices.iter().map(|it| (it.kind, it.command.clone())).collect();
            }
            Event::ConversationStarted { role, .. } => self.role = Some(*role),
            Event::ModelReplied(reply) if self.role == Some(Role::Review) => {
                let submitted = reply.calls.iter().filter(|call| call.name.as_data() == "submit_review");
                self.review_calls = submitted.cloned().collect();
            }
            Event::ToolAnswered { call_id, is_error: false, .. } if self.role == Some(Role::Review) => {
                let taken = self.review_calls.iter().find(|call| call.id == *call_id);
                self.review = taken.map(|call| call.arguments.clone()).or(self.review.take());
            }
            Event::Committed(_) | Event::CheckpointUndone { .. } | Event::FixSubmitted(_) => {
                self.review = None
            }
            Event::GateChecked(result) => self.check_result(before, result)?,
            Event::Waived(waiver) => {
                on_head(before, waiver.gate, &waiver.tree)?;
                let seen = waiver.kind == WaiverKind::Skip || before.gate(waiver.gate).is_some();
                ensure(
                    seen,
                    format!("findings of the {} gate are accepted before it ran", word(waiver.gate)),
                )?;
            }
            Event::Decided(decision) if decision.outcome.passed() => settled(before, decision.outcome)?,
            _ => {}
        }
        Ok(())
    }

    fn check_result(&mut self, run: &Run, result: &GateResult) -> Result<(), Doubt> {
        on_head(run, result.gate, &result.tree)?;
        let review = self.review.take_if(|_| result.gate == Gate::Review);
        for seen in result.before.iter().chain(&result.after) {
            self.observed(result.gate, seen)?;
        }
        if !result.passed {
            return Ok(());
        }
        let name = word(result.gate);
        ensure(
            !result.findings.iter().any(Finding::blocks),
            format!("the {name} gate passes with a blocker"),
        )?;
        let on_tree = result.after.as_ref().is_none_or(|after| after.tree == result.tree);
        ensure(on_tree, format!("the {name} gate's command ran on another tree"))?;
        match result.gate {
            Gate::Guardrails => Ok(()),
            Gate::Review => match review {
                Some(review) => {
                    ensure(!raises_a_blocker(&review), "the review gate passes over its reviewer's blocker")
                }
                None => fail("the review gate passes, but no reviewer submitted on this tree"),
            },
            Gate::Proof => proved(run, result),
            Gate::Test => self.no_worse(run, result, CommandKind::Test),
            Gate::Lint => self.no_worse(run, result, CommandKind::Lint),
        }
    }

    /// A command really ended so, in a sandbox that held that tree and that no model had used.
    fn observed(&mut self, gate: Gate, seen: &Observation) -> Result<(), Doubt> {
        let name = word(gate);
        let Some(sandbox) = self.sandboxes.get_mut(&seen.sandbox) else {
            return fail(format!("the {name} gate cites a sandbox that never started"));
        };
        let fresh = sandbox.stage == Stage::Check && !sandbox.ran_proof;
        sandbox.ran_proof = gate == Gate::Proof;
        ensure(fresh, format!("the {name} gate ran where a model-written command had run"))?;
        let same_tree = sandbox.tree.as_ref() == Some(&seen.tree);
        ensure(same_tree, format!("the {name} gate cites a sandbox that held another tree"))?;
        let ended_so = sandbox.endings.contains(&(seen.command.clone(), seen.exit_code, seen.timed_out));
        ensure(ended_so, format!("no command in its sandbox ended as the {name} gate says"))
    }

    fn no_worse(&self, run: &Run, result: &GateResult, kind: CommandKind) -> Result<(), Doubt> {
        let name = word(result.gate);
        let Some(after) = &result.after else {
            let has_none =
                self.commands.get(&kind).is_none_or(Untrusted::is_empty) && run.start().job != Job::Test;
            return ensure(has_none, format!("the {name} gate passes without running the project's command"));
        };
        ensure(
            self.commands.get(&kind) == Some(&after.command),
            format!("the {name} gate ran another command than the project's"),
        )?;
        let base = run.subject().map(|subject| &subject.base.tree);
        let base_fails = result.before.as_ref().is_some_and(|it| it.exit_code != 0 && Some(&it.tree) == base);
        ensure(
            !after.timed_out && (after.exit_code == 0 || base_fails),
            format!("the {name} gate passes on a failure"),
        )?;
        let counts = result.tests.unwrap_or_default();
        ensure(
            counts.failed <= Some(0) || counts.preexisting > Some(0),
            "the test gate passes with new failures",
        )
    }
}

fn raises_a_blocker(arguments: &Untrusted) -> bool {
    let review: serde_json::Value = serde_json::from_str(arguments.as_data()).unwrap_or_default();
    review["findings"].as_array().into_iter().flatten().any(|finding| finding["severity"] == "blocker")
}

fn proved(run: &Run, result: &GateResult) -> Result<(), Doubt> {
    let (Some(before), Some(after)) = (&result.before, &result.after) else {
        return fail("the proof passes without a run before and after the fix");
    };
    let claimed = run.claim().and_then(|claim| claim.repro_command.as_ref());
    ensure(
        claimed == Some(&before.command) && claimed == Some(&after.command),
        "the proof ran another command than was claimed",
    )?;
    let reproduced = !before.timed_out && ![0, 127].contains(&before.exit_code) && before.tree != after.tree;
    ensure(reproduced, "the proof passes, but the reproduction did not fail before the fix")?;
    ensure(
        after.exit_code == 0 && !after.timed_out,
        "the proof passes, but the reproduction fails after the fix",
    )
}
