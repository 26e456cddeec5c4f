//! Answers one reply: carries out its calls, takes its submission, and judges whether it leads anywhere.

use runner_record::event::{CallRecord, Event};
use runner_record::{Failure, Untrusted};
use runner_remote::model::{Ending, Reply, ToolResult};
use serde_json::Value;

use super::dialogue::Dialogue;
use super::perform::{Performer, ToolAnswer};
use super::stuck::{Course, Trail};
use super::{Agent, Stop, Submission, coerce, tools};

const GOING_IN_CIRCLES: &str = "Warning: you keep repeating the same calls and getting the same results. \
    Once more will end your work as stuck. Try something else, or submit what you have.";

/// A phase in progress.
pub(super) struct PhaseInProgress<'a, P, C> {
    agent: &'a Agent,
    dialogue: Dialogue<'a>,
    performer: &'a mut P,
    check: C,
    trail: Trail,
    idle_replies: usize,
    malformed_submissions: usize,
}

impl<'a, P: Performer, C> PhaseInProgress<'a, P, C> {
    pub fn new(agent: &'a Agent, dialogue: Dialogue<'a>, performer: &'a mut P, check: C) -> Self {
        let trail = Trail::default();
        Self { agent, dialogue, performer, check, trail, idle_replies: 0, malformed_submissions: 0 }
    }

    /// One reply and its answer. Gives the submission once there is one.
    pub async fn step<S: Submission>(&mut self) -> Result<Option<S>, Stop>
    where
        C: AsyncFnMut(&S, &mut P) -> Result<Result<(), String>, Failure>,
    {
        let reply = self.dialogue.listen().await?;
        let (mut results, mut accepted, mut waited) = (Vec::new(), None, false);
        for (index, call) in reply.calls.iter().enumerate() {
            let answer = match self.objection::<S>(&reply, index) {
                _ if accepted.is_some() => ToolAnswer::error("Not run: the submission ended the phase."),
                Some(objection) => ToolAnswer::error(format!("Not run: {objection}")),
                None if call.name.as_data() == S::TOOL => match self.consider(call).await? {
                    Ok(submission) => {
                        accepted = Some(submission);
                        ToolAnswer::done("Accepted.")
                    }
                    Err(problem) => ToolAnswer::error(format!("Not accepted. {problem}")),
                },
                None => self.perform(call).await?,
            };
            waited |= answer.waited;
            results.push(self.record(call, answer));
        }
        if accepted.is_none() {
            let nudge = self.judge::<S>(&reply, &results, waited)?;
            self.dialogue.answer(results, nudge)?;
        }
        Ok(accepted)
    }

    fn objection<S: Submission>(&self, reply: &Reply, index: usize) -> Option<String> {
        let is_submission = |call: &CallRecord| call.name.as_data() == S::TOOL;
        let most = self.dialogue.tuning.calls_per_reply.max(1);
        if is_partial(reply) {
            Some("your reply was cut off. Send less at once; write a large file in parts.".into())
        } else if index >= most {
            Some(format!("one reply may hold {most} calls."))
        } else if is_submission(&reply.calls[index]) {
            // Of two reviews that disagree, neither may count.
            let doubled = reply.calls.iter().filter(|call| is_submission(call)).count() > 1;
            doubled.then(|| format!("call {} once, with everything in it.", S::TOOL))
        } else {
            self.agent.time_left().is_zero().then(|| "the time budget is spent.".into())
        }
    }

    async fn perform(&mut self, call: &CallRecord) -> Result<ToolAnswer, Failure> {
        match tools::parse(call.name.as_data(), call.arguments.as_data(), &self.dialogue.tools) {
            Ok(action) => self.performer.perform(action, &self.dialogue.tuning, self.agent.time_left()).await,
            Err(problem) => Ok(ToolAnswer::error(format!("{problem} Nothing was run."))),
        }
    }

    /// The submission, or why it goes back to the model.
    async fn consider<S: Submission>(&mut self, call: &CallRecord) -> Result<Result<S, String>, Failure>
    where
        C: AsyncFnMut(&S, &mut P) -> Result<Result<(), String>, Failure>,
    {
        let parsed = tools::object(call.arguments.as_data()).and_then(|fields| {
            let explain = |error| Untrusted::new(format!("The arguments do not fit: {error}.")).clipped(600);
            S::deserialize(coerce::to_schema(Value::Object(fields), &S::schema()))
                .map_err(|error| explain(error).as_data().to_owned())
        });
        match parsed {
            Ok(submission) => Ok((self.check)(&submission, self.performer).await?.map(|()| submission)),
            Err(problem) => {
                self.malformed_submissions += 1;
                Ok(Err(format!("{problem} {}", tools::usage(&super::submit_tool::<S>()))))
            }
        }
    }

    fn record(&mut self, call: &CallRecord, ToolAnswer { text, is_error, .. }: ToolAnswer) -> ToolResult {
        let call_id = call.id.clone();
        self.agent.log.append(Event::ToolAnswered { call_id, output: Untrusted::new(&text), is_error });
        self.dialogue.journal.add(call, &text);
        ToolResult { call_id: call.id.clone(), output: text, is_error }
    }

    /// Ends a phase that leads nowhere, or gives the word that may set it right.
    fn judge<S: Submission>(
        &mut self,
        reply: &Reply,
        results: &[ToolResult],
        waited: bool,
    ) -> Result<Option<String>, Stop> {
        let (tuning, submit) = (self.dialogue.tuning, S::TOOL);
        if self.malformed_submissions >= tuning.max_unreadable.max(1) {
            let count = self.malformed_submissions;
            return Err(Stop::Unreadable(format!("the model's {submit} could not be read, {count} times")));
        }
        if reply.calls.is_empty() || is_partial(reply) {
            let nudge = self.bear_idle_reply(reply.ending, submit)?;
            return Ok(results.is_empty().then_some(nudge));
        }
        self.idle_replies = 0;
        self.watch_for_circles(reply, results, waited)
    }

    fn bear_idle_reply(&mut self, ending: Ending, submit: &str) -> Result<String, Stop> {
        self.idle_replies += 1;
        if self.idle_replies >= self.dialogue.tuning.max_unreadable {
            let count = self.idle_replies;
            return Err(Stop::Unreadable(match ending {
                Ending::CutOff => {
                    "the model's replies keep being cut off; `max_output_tokens` raises the limit".into()
                }
                // A server whose chat template has no place for tools drops them without a word.
                _ if self.dialogue.journal.is_empty() => format!(
                    "the model called no tool in {count} replies; check that it and its server support tool calls"
                ),
                _ => format!("the model called no tool, {count} times running"),
            }));
        }
        Ok(match ending {
            Ending::CutOff => "Your reply was cut off. Think less at once, and call a tool.".into(),
            Ending::Garbled => {
                "Your reply was not a valid tool call, and nothing ran. Call again, more simply.".into()
            }
            _ => format!(
                "Nobody reads plain text here, and a call written as text does not run. \
                     Call a tool to go on, or {submit} when you are done."
            ),
        })
    }

    fn watch_for_circles(
        &mut self,
        reply: &Reply,
        results: &[ToolResult],
        waited: bool,
    ) -> Result<Option<String>, Stop> {
        if waited {
            self.trail.forget();
            return Ok(None);
        }
        let step = reply
            .calls
            .iter()
            .zip(results)
            .map(|(call, result)| (&call.name, &call.arguments, &result.output));
        match self.trail.add(step.collect::<Vec<_>>(), self.dialogue.tuning.repeats_before_warning) {
            Course::Moving => Ok(None),
            Course::Warn => Ok(Some(GOING_IN_CIRCLES.into())),
            Course::Stuck => {
                Err(Stop::Stuck("the model kept repeating the same calls, even after a warning".into()))
            }
        }
    }
}

/// Even a call that parses may have been meant to follow, or be followed by, one that was lost.
fn is_partial(reply: &Reply) -> bool {
    !matches!(reply.ending, Ending::Complete | Ending::Paused)
}
