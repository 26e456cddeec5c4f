//! The conversation in which a model reads the failed runs and edits the engine.

use std::path::Path;

use runner_engine::agent::{AgentTask, ToolArgs, Tuning, sandbox_tools};
use runner_engine::job::{Destination, Session};
use runner_engine::pipeline::{Halt, in_time};
use runner_engine::prompts::Prompts;
use runner_engine::settings::Settings;
use runner_engine::workspace::ChangeCollector;
use runner_policy::Stage;
use runner_record::event::{Decision, Event, Outcome, Phase, Role, RunKind};
use runner_record::{Failure, ReasonCode, TreeId, Untrusted};
use runner_sandbox::{ChangeSet, Sandbox};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::memory::Memory;
use super::trace::Trace;
use super::{Improve, Progress};

/// Built in, and used without common.md, so that no accepted change can reach the proposer.
const SYSTEM: &str = include_str!("../../../../prompts/improve.md");
const TRANSCRIPTS: &str = "/tmp/runs";

/// Hand in your diagnosis, with the edit that you made in the checkout. This ends your work.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    /// The change, as a short imperative commit subject.
    pub title: Untrusted,
    /// Why the runs failed, and why this change should help on other bugs too.
    pub diagnosis: Untrusted,
    pub causes: Vec<Group>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    pub cause: Cause,
    /// What went wrong in these runs, in a sentence.
    pub summary: Untrusted,
    /// The events that show it, each as its heading names it: 1#12.
    pub events: Vec<Untrusted>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Prompt,
    Context,
    MissingStep,
    State,
    Environment,
}

impl ToolArgs for Proposal {
    const NAME: &str = "submit_proposal";
}

impl Proposal {
    /// With each citation naming its run by id. The error is for the model.
    fn cited(&self, traces: &[Trace]) -> Result<Self, String> {
        let resolve = |cited: &str| {
            let (run, event) = cited.trim_matches(['[', ']', ' ']).split_once('#')?;
            let run = &traces.get(run.parse::<usize>().ok()?.checked_sub(1)?)?.run;
            let entry = run.entries().get(event.parse::<usize>().ok()?)?;
            Some(Untrusted::new(format!("{}#{}", run.start().run_id, entry.seq)))
        };
        if self.title.one_line(9).is_empty()
            || self.causes.is_empty()
            || self.causes.iter().any(|it| it.events.is_empty())
        {
            return Err("give a title and at least one cause, and cite at least one event for each".into());
        }
        let mut proposal = self.clone();
        for cited in proposal.causes.iter_mut().flat_map(|group| &mut group.events) {
            let unknown = || {
                format!("there is no event `{}`; cite one as its heading does", cited.one_line(40).as_data())
            };
            *cited = resolve(cited.as_data()).ok_or_else(unknown)?;
        }
        Ok(proposal)
    }
}

impl Improve<'_> {
    /// The conversation is a run of its own, in `dir`.
    pub(super) async fn propose(
        &self,
        tree: &TreeId,
        traces: &[Trace],
        memory: &Memory,
        dir: &Path,
    ) -> Result<(Proposal, ChangeSet), Failure> {
        // The built-in tuning, since the incumbent's may be the very fault.
        let settings = Settings { prompts: Prompts::load(None)?, ..self.settings.clone() };
        let session = self.meter.start(RunKind::Improve, Destination::At(dir.to_owned()), settings)?;
        (self.progress)(Progress::Run(&session.log));
        match Box::pin(self.converse(tree, traces, memory, &session)).await {
            Ok((proposal, changes)) => {
                let outcome = if changes.0.is_empty() { Outcome::NoChange } else { Outcome::NeedsHuman };
                let (reason_code, reason) = (ReasonCode::Proposed, proposal.diagnosis.clone());
                session.log.append(Event::Decided(Decision {
                    outcome,
                    reason_code,
                    reason,
                    findings: Vec::new(),
                    hint: None,
                }));
                session.close(Ok(())).await?;
                Ok((proposal, changes))
            }
            Err(halt) => {
                let run = session.close(Err(halt)).await?;
                let result = run.result();
                let stopped = format!("the model made no proposal: {}", result.reason.as_data());
                Err(run.failure().cloned().unwrap_or_else(|| Failure::service(result.reason_code, stopped)))
            }
        }
    }

    async fn converse(
        &self,
        tree: &TreeId,
        traces: &[Trace],
        memory: &Memory,
        session: &Session,
    ) -> Result<(Proposal, ChangeSet), Halt> {
        let agent = session.settings.agent(&session.log);
        let conversing = async {
            let bench = self.bench(tree, &session.log).await?;
            let (workspace, start) = (&bench.workspace, &bench.workspace.start().tree);
            session.log.append(Event::PhaseStarted { phase: Phase::Implement });
            let mut sandbox = workspace.sandboxes().open(start, Stage::Agent, "improve").await?;
            for (number, trace) in (1..).zip(traces) {
                let (path, text) = (format!("{TRANSCRIPTS}/{number}.txt"), trace.transcript(number));
                let written = sandbox.write_file(&path, text.as_data().as_bytes()).await?;
                written.map_err(|error| {
                    Failure::service(ReasonCode::Sandbox, format!("could not write {path}: {error}"))
                })?;
            }
            let prompt = self.brief(traces, memory, &workspace.repo().files(start).await?);
            let task = AgentTask { role: Role::Improve, system: SYSTEM.into(), prompt, max_turns: None };
            let check = async |proposal: &Proposal, _: &mut Sandbox| Ok(proposal.cited(traces).map(drop));
            let proposal = agent.converse(task, sandbox_tools(&mut sandbox), check).await?;
            let edited =
                ChangeCollector::new(workspace.sandboxes(), start).await?.collect(&mut sandbox, &[]).await?;
            sandbox.close().await;
            let changes = workspace.repo().changes(start, &edited.tree).await?;
            Ok::<_, Halt>((proposal.cited(traces).unwrap_or(proposal), changes))
        };
        in_time(&agent, &session.interruption, conversing).await
    }

    fn brief(&self, traces: &[Trace], memory: &Memory, files: &[String]) -> String {
        let runs = (1..)
            .zip(traces)
            .map(|(number, trace)| format!("{TRANSCRIPTS}/{number}.txt: {}\n", trace.headline()));
        let runs = Untrusted::new(runs.collect::<String>()).for_prompt("runs");
        let mut brief = format!("# The failed runs\n\n{runs}\n\n# What you may edit\n\n");
        for path in self.scope.editable() {
            let note = match files.contains(&path) || path.ends_with('/') {
                true => "",
                false if path.ends_with(Tuning::FILE_NAME) => " (absent, so the built-in values hold)",
                false => " (absent, so the built-in text holds; a new file would replace all of that)",
            };
            brief += &format!("- {path}{note}\n");
        }
        brief += &format!(
            "\n# The built-in tuning\n\n{} overrides it key by key.\n\n{}",
            Tuning::FILE_NAME,
            Tuning::DEFAULT_TOML
        );
        let rejected = memory.told();
        if !rejected.is_empty() {
            brief += &format!(
                "\n# Rejected already: try something else\n\n{}",
                rejected.for_prompt("rejected changes")
            );
        }
        brief
    }
}
