//! The roles that change the tree: the implementer, and the fixer of each fix round.

use runner_record::event::{Claim, CommitKind, Gate, GateResult, Role};
use runner_record::{Failure, ReasonCode, Untrusted};
use runner_sandbox::Sandbox;

use super::brief::{Brief, joined};
use super::checkpoints::Checkpoints;
use super::claim::{examine, tidying, unusable};
use super::compare_run::{CompareRunArgs, compare_edits};
use super::conversation::RoleContext;
use super::submissions::{FirstFixSubmission, FixSubmission};
use crate::agent::{ToolArgs, ToolLimits, Toolset, sandbox_tools};
use crate::pipeline::findings::Findings;
use crate::pipeline::halt::{Halt, unless_interrupted};
use crate::pipeline::machine::RoundRequest;
use crate::pipeline::prior::TriageNotes;
use crate::workspace::Collected;

const MAX_DIFF_BYTES: usize = 40_000;

/// What a conversation handed in.
pub struct SubmittedWork {
    pub submission: FixSubmission,
    pub claim: Option<Claim>,
    pub collected: Collected,
}

pub async fn implement(context: RoleContext<'_>, triage: &TriageNotes) -> Result<SubmittedWork, Halt> {
    let script = triage.repro_script.clone().unwrap_or_default();
    let mut brief = (context.brief_with_guidelines().await?)
        .quote("What triage found", "triage", &triage.reason)
        .quote(
            "Triage's reproduction, which should fail now and pass with your fix. It may be wrong",
            "script",
            &script,
        )
        .quote(
            "What fails on the original code already, and is not yours to mend",
            "failures",
            &context.gates.base().known_failures(),
        );
    if !triage.reads.is_empty() {
        brief = brief.say("What triage read. Read again only what is cut or missing", &triage.reads);
    }
    brief = context.with_files(brief, triage.reason.as_data()).await?;
    converse::<FirstFixSubmission>(context, Role::Implement, brief, CommitKind::Implementation).await
}

pub async fn fix(
    context: RoleContext<'_>,
    findings: &Findings,
    round: &RoundRequest,
    kind: CommitKind,
) -> Result<SubmittedWork, Halt> {
    let history = context.history;
    let files = context.gates.repo().diffstat(&history.base().tree, &history.head().tree).await?;
    let mut brief = context.brief_with_guidelines().await?;
    if let Some(claim) = history.claim() {
        let intent = Untrusted::new(format!("{}\n\n{}", claim.title.as_data(), claim.summary.as_data()));
        brief = brief.quote("The author's intent, which is not to be changed", "intent", &intent);
    }
    let result = round.gate.and_then(|gate| findings.result(&history.candidate(), gate));
    brief = brief
        .changed_files(&files)
        .quote("The change so far", "diff", &history.diff().await?.clipped(MAX_DIFF_BYTES))
        .proof(history.claim())
        .quote("Earlier fix rounds", "earlier rounds", &joined(findings.rounds.iter().cloned(), "\n\n"))
        .findings("The problems to mend", result.map_or(&findings.carried, |result| &result.findings));
    match result.filter(|result| !has_old_lint(result)).map(|result| (&result.after, &result.before)) {
        Some((Some(seen), _)) => {
            brief = brief
                .output("The check, as it is run here", &seen.command)
                .output("The check's output with the change", &seen.output)
        }
        Some((None, Some(seen))) => {
            brief = brief.output("The check's output on the original code", &seen.output)
        }
        _ => {}
    }
    if let Some(instruction) = round.instruction.as_ref().filter(|&it| Some(it) != context.run.hint.as_ref())
    {
        brief = brief.say("An instruction from the person who runs this tool", instruction.as_data());
    }
    converse::<FixSubmission>(context, Role::Fix, brief, kind).await
}

/// Whether the linter's output holds the base's problems too, while the findings list each new one.
fn has_old_lint(result: &GateResult) -> bool {
    let listed =
        result.findings.iter().filter(|finding| finding.blocks()).all(|finding| finding.file.is_some());
    let was_red = result.checks.iter().flat_map(|check| &check.base).any(|run| !run.diagnostics.is_empty());
    result.gate == Gate::Lint && was_red && listed
}

/// What the conversation does is saved as it goes, in case it is cut short.
async fn converse<S: ToolArgs + Clone + Into<FixSubmission>>(
    context: RoleContext<'_>,
    role: Role,
    mut brief: Brief,
    kind: CommitKind,
) -> Result<SubmittedWork, Halt> {
    let RoleContext { run, gates, history } = context;
    let (workspace, base, head) = (gates.workspace(), &history.base().tree, &history.head().tree);
    if history.unfinished_kind().is_some() {
        let cut_short = "An earlier attempt was cut short. `git status` and `git diff` show what it left.";
        brief = brief.say("Work so far", cut_short);
    }
    let mut sandbox = context.sandbox(role).await?;
    let mut checkpoints = Checkpoints::new(workspace, history, &run.log, kind).await?;
    let (mut accepted, mut asked_to_tidy) = (None, false);
    let check = async |fix: &S, sandbox: &mut Sandbox| {
        let examined = examine(context, &fix.clone().into(), sandbox).await?;
        // Most often it is something that a command left behind.
        if let Some(request) = examined.as_ref().ok().and_then(|(_, collected)| tidying(collected))
            && !std::mem::replace(&mut asked_to_tidy, true)
        {
            return Ok(Err(request));
        }
        Ok(examined.map(|examined| accepted = Some(examined)))
    };
    let compare = async |args: CompareRunArgs, sandbox: &mut Sandbox, limits: ToolLimits| {
        compare_edits(workspace, [base, head], sandbox, &args, limits).await
    };
    let save = async |sandbox: &mut Sandbox| checkpoints.after_call(sandbox).await;
    let tools = sandbox_tools(&mut sandbox).with_tool(compare).saving_with(save);
    let conversation = run.agent.converse(context.task(role, brief), tools, check);
    let (halt, collected) = match (unless_interrupted(&run.interruption, conversation).await, accepted) {
        (Ok(fix), Some((claim, collected))) => match unusable(&collected) {
            None => return Ok(SubmittedWork { submission: fix.into(), claim, collected }),
            Some(halt) => (halt, Some(collected)),
        },
        (Ok(_), None) => (
            Failure::service(ReasonCode::Internal, "a submission was taken without being examined").into(),
            None,
        ),
        (Err(halt), _) => (halt, None),
    };
    checkpoints.at_stop(&mut sandbox, collected).await;
    Err(halt)
}
