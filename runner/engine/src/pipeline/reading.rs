//! The roles that only look: triage and review. Their sandboxes are thrown away, edits and all.

use runner_policy::Stage;
use runner_record::event::{Event, Finding, Gate, Phase, Role, word};
use runner_sandbox::Sandbox;

use super::briefs::{self, Brief, WHOLE_REPORT_PATH};
use super::gates::Judged;
use super::machine::Input;
use super::submissions::{ReviewSubmission, TriageSubmission};
use super::{Halt, Pipeline, unless_interrupted};
use crate::agent::{AgentStop, AgentTask, ToolArgs, sandbox_tools};

const MAX_DIFF_BYTES: usize = 160_000;
const WHOLE_DIFF_PATH: &str = "/tmp/change.diff";

impl Pipeline {
    pub(super) async fn triage(&mut self) -> Result<Input, Halt> {
        self.enter(Phase::Triage);
        let brief = self.brief().await?.layout(&self.checks.repo.files(&self.history.head().tree).await?);
        let mut sandbox = self.sandbox_for(Role::Triage).await?;
        let TriageSubmission { verdict, reason } = self.hear(Role::Triage, brief, &mut sandbox).await??;
        self.said = reason.clone();
        self.context.log.append(Event::TriageDecided { verdict, reason });
        Ok(Input::Triaged(verdict))
    }

    /// The reviewer is shown the change and its reproduction, and none of the implementer's words.
    pub(super) async fn review(&self) -> Result<Judged, Halt> {
        let diff = self.diff().await?;
        let mut sandbox = self.sandbox_for(Role::Review).await?;
        let mut title = format!("The whole change, since commit {}", self.history.base().commit);
        if diff.as_data().len() > MAX_DIFF_BYTES
            && sandbox.write_file(WHOLE_DIFF_PATH, diff.as_data().as_bytes()).await?.is_ok()
        {
            title +=
                &format!(". It is too long to show whole: read the part that is cut in {WHOLE_DIFF_PATH}");
        }
        let brief = self
            .brief().await?
            .quote(&title, "diff", &diff.clipped(MAX_DIFF_BYTES))
            .proof(self.claim.as_ref())
            .findings(
                "Edits to old tests or checks, for you to confirm. One that only adds cases, or only registers or \
                 supports a new test, is fine. Report a blocker for any other, unless the report calls for exactly that change",
                &self.findings(Gate::Guardrails),
            )
            .findings(
                "What the engine saw when it ran the reproduction and the project's checks. Report a blocker for an old \
                 test that was renamed, rewritten or removed, unless it asserted the reported bug or another takes its place",
                &[Gate::Proof, Gate::Test, Gate::Lint].map(|gate| self.findings(gate)).concat(),
            )
            .findings("What was found before in this very change. Report again what still holds", &self.outside_findings);
        let mut findings = match self.hear::<ReviewSubmission>(Role::Review, brief, &mut sandbox).await? {
            Ok(review) => review.findings(),
            Err(AgentStop::Unreadable(why) | AgentStop::Stuck(why)) => {
                vec![Finding::judgment(Gate::Review, format!("the review could not be read: {why}"))]
            }
            Err(stop) => return Err(stop.into()),
        };
        // Resuming must not be a way to ask again until some review says yes.
        findings.extend(self.declined.clone());
        Ok(Judged::new(Gate::Review, &self.history.head().tree, findings))
    }

    /// What every role is told.
    pub(super) async fn brief(&self) -> Result<Brief, Halt> {
        let brief = Brief::default().report(self.context.job, &self.context.report);
        let brief = match &self.context.hint {
            Some(hint) => brief.say("A hint from the person who runs this tool", hint.as_data()),
            None => brief,
        };
        let workspace = &self.checks.workspace;
        let state = self.in_time(workspace.setup().state_at(&self.history.head().tree)).await?;
        Ok(brief.choices("The project's commands", workspace.plan()).installed(workspace.plan(), &state))
    }

    pub(super) fn task(&self, role: Role, brief: Brief) -> AgentTask {
        AgentTask { role, system: self.context.prompts.system(role), prompt: brief.text(), max_turns: None }
    }

    pub(super) async fn sandbox_for(&self, role: Role) -> Result<Sandbox, Halt> {
        self.context.agent.budget.check()?;
        let mut sandbox = self
            .in_time(self.checks.workspace.sandboxes().open(
                &self.history.head().tree,
                Stage::Agent,
                &word(role),
            ))
            .await?;
        if let Some(report) = briefs::whole_report(&self.context.report)
            && let Err(error) = sandbox.write_file(WHOLE_REPORT_PATH, report.as_bytes()).await?
        {
            self.context
                .log
                .notice(format!("the model gets only the start and the end of the report: {error}"));
        }
        Ok(sandbox)
    }

    async fn hear<S: ToolArgs>(
        &self,
        role: Role,
        brief: Brief,
        sandbox: &mut Sandbox,
    ) -> Result<Result<S, AgentStop>, Halt> {
        let conversation =
            self.context
                .agent
                .converse(self.task(role, brief), sandbox_tools(sandbox), async |_: &S, _| Ok(Ok(())));
        unless_interrupted(&self.context.interruption, async { Ok::<_, Halt>(conversation.await) }).await
    }
}
