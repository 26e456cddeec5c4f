//! One turn of the loop: runs a reply's calls, takes its submission, and ends a conversation that leads nowhere.

use runner_record::event::{CallRecord, Event};
use runner_record::{Failure, Untrusted};
use runner_remote::model::{Completion, FinishReason, ToolResult};

use super::arguments::{ToolArgs, find_tool};
use super::chat::Chat;
use super::stuck::{LoopDetector, Repetition};
use super::task::AgentStop;
use super::toolset::{ToolAnswer, ToolLimits, Toolset};

const LOOP_WARNING: &str = "Warning: you keep repeating the same calls and getting the same results. \
    Once more will end your work as stuck. Try something else, or submit what you have.";

/// A conversation in progress. `check` judges a submission.
pub(super) struct AgentLoop<'a, T, C> {
    chat: Chat<'a>,
    tools: T,
    check: C,
    loop_detector: LoopDetector,
    idle_replies: usize,
    malformed_submissions: usize,
}

impl<'a, T: Toolset, C> AgentLoop<'a, T, C> {
    pub fn new(chat: Chat<'a>, tools: T, check: C) -> Self {
        let loop_detector = LoopDetector::default();
        Self { chat, tools, check, loop_detector, idle_replies: 0, malformed_submissions: 0 }
    }

    /// One reply and its results. Gives the submission once there is one.
    pub async fn turn<S: ToolArgs>(&mut self) -> Result<Option<S>, AgentStop>
    where
        C: AsyncFnMut(&S, &mut T::Sandbox) -> Result<Result<(), String>, Failure>,
    {
        let reply = self.chat.next_reply().await?;
        let names: Vec<_> =
            reply.calls.iter().map(|call| find_tool(call.name.as_data(), &self.chat.tools)).collect();
        let submissions = names.iter().filter(|name| name.as_deref() == Ok(S::NAME)).count();
        let (mut results, mut accepted, mut waited) = (Vec::new(), None, false);
        for (index, (call, name)) in reply.calls.iter().zip(names).enumerate() {
            let arguments = call.arguments.as_data();
            let answer = match (self.reason_not_to_run(&reply, index), name) {
                _ if accepted.is_some() => ToolAnswer::not_run("the submission ended the phase."),
                (Some(reason), _) => ToolAnswer::not_run(&reason),
                (None, Err(problem)) => ToolAnswer::malformed(&problem),
                (None, Ok(name)) if name != S::NAME => self.run_tool(&name, arguments).await?,
                // Of two reviews that disagree, neither may count.
                _ if submissions > 1 => {
                    ToolAnswer::not_run(&format!("call {} once, with everything in it.", S::NAME))
                }
                _ => match self.check_submission(arguments).await? {
                    Ok(submission) => {
                        accepted = Some(submission);
                        ToolAnswer::done("Accepted.")
                    }
                    Err(problem) => ToolAnswer::error(format!("Not accepted. {problem}")),
                },
            };
            waited |= answer.waited;
            results.push(self.record(call, answer));
        }
        if accepted.is_none() {
            let nudge = self.check_progress(&reply, &results, waited, S::NAME)?;
            self.chat.send_results(results, nudge)?;
        }
        Ok(accepted)
    }

    fn reason_not_to_run(&self, reply: &Completion, index: usize) -> Option<String> {
        let most = self.chat.tuning.calls_per_reply.max(1);
        if is_partial(reply) {
            Some("your reply was cut off. Send less at once; write a large file in parts.".into())
        } else {
            (index >= most).then(|| format!("one reply may hold {most} calls."))
        }
    }

    async fn run_tool(&mut self, name: &str, arguments: &str) -> Result<ToolAnswer, Failure> {
        let limits = ToolLimits { tuning: self.chat.tuning, time_left: self.chat.budget.time_left() };
        if limits.time_left.is_zero() {
            return Ok(ToolAnswer::not_run("the time budget is spent."));
        }
        self.tools.call(name, arguments, limits).await
    }

    /// The submission, or why it goes back to the model.
    async fn check_submission<S: ToolArgs>(&mut self, arguments: &str) -> Result<Result<S, String>, Failure>
    where
        C: AsyncFnMut(&S, &mut T::Sandbox) -> Result<Result<(), String>, Failure>,
    {
        match S::parse(arguments) {
            Ok(submission) => Ok((self.check)(&submission, self.tools.sandbox()).await?.map(|()| submission)),
            Err(problem) => {
                self.malformed_submissions += 1;
                Ok(Err(problem))
            }
        }
    }

    fn record(&mut self, call: &CallRecord, ToolAnswer { text, is_error, .. }: ToolAnswer) -> ToolResult {
        let call_id = call.id.clone();
        self.chat.log.append(Event::ToolAnswered { call_id, output: Untrusted::new(&text), is_error });
        self.chat.summary.add(call, &text);
        ToolResult { call_id: call.id.clone(), output: text, is_error }
    }

    /// Ends a conversation that leads nowhere, or gives the message that may set it right.
    fn check_progress(
        &mut self,
        reply: &Completion,
        results: &[ToolResult],
        waited: bool,
        submit: &str,
    ) -> Result<Option<String>, AgentStop> {
        if self.malformed_submissions >= self.chat.tuning.max_unreadable.max(1) {
            let count = self.malformed_submissions;
            return Err(AgentStop::Unreadable(format!(
                "the model's {submit} could not be read, {count} times"
            )));
        }
        if reply.calls.is_empty() || is_partial(reply) {
            let nudge = self.nudge_idle_model(reply.finish_reason, submit)?;
            return Ok(results.is_empty().then_some(nudge));
        }
        self.idle_replies = 0;
        self.detect_loop(reply, results, waited)
    }

    fn nudge_idle_model(&mut self, finish_reason: FinishReason, submit: &str) -> Result<String, AgentStop> {
        self.idle_replies += 1;
        if self.idle_replies >= self.chat.tuning.max_unreadable {
            let count = self.idle_replies;
            return Err(AgentStop::Unreadable(match finish_reason {
                FinishReason::CutOff => {
                    "the model's replies keep being cut off; `max_output_tokens` raises the limit".into()
                }
                FinishReason::Garbled => {
                    format!("the server could not read the model's tool call, {count} times running")
                }
                // A server whose chat template has no place for tools drops them without a word.
                _ if self.chat.summary.is_empty() => format!(
                    "the model called no tool in {count} replies; check that it and its server support tool calls"
                ),
                _ => format!("the model called no tool, {count} times running"),
            }));
        }
        Ok(match finish_reason {
            FinishReason::CutOff => "Your reply was cut off. Think less at once, and call a tool.".into(),
            FinishReason::Garbled => {
                "Your reply was not a valid tool call, and nothing ran. Call again, more simply.".into()
            }
            _ => format!(
                "Nobody reads plain text here, and a call written as text does not run. \
                     Call a tool to go on, or {submit} when you are done."
            ),
        })
    }

    fn detect_loop(
        &mut self,
        reply: &Completion,
        results: &[ToolResult],
        waited: bool,
    ) -> Result<Option<String>, AgentStop> {
        if waited {
            self.loop_detector.reset();
            return Ok(None);
        }
        let turn = reply
            .calls
            .iter()
            .zip(results)
            .map(|(call, result)| (&call.name, &call.arguments, &result.output));
        match self.loop_detector.add(turn.collect::<Vec<_>>(), self.chat.tuning.repeats_before_warning) {
            Repetition::None => Ok(None),
            Repetition::Warn => Ok(Some(LOOP_WARNING.into())),
            Repetition::Stuck => {
                Err(AgentStop::Stuck("the model kept repeating the same calls, even after a warning".into()))
            }
        }
    }
}

/// Even a call that parses may have been meant to follow, or be followed by, one that was lost.
fn is_partial(reply: &Completion) -> bool {
    !matches!(reply.finish_reason, FinishReason::Complete | FinishReason::Paused)
}
