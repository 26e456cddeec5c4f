//! One phase's exchange with its model: sends, charges and logs each message, and starts afresh when
//! the context fills or the model fails.

use std::sync::Arc;
use std::time::Instant;

use runner_record::event::{Event, ModelReply, word};
use runner_record::{Failure, ReasonCode, Untrusted};
use runner_remote::model::{Conversation, Ending, Model, ModelError, Reply, Tool, ToolResult, Turn};

use super::journal::Journal;
use super::{Agent, Stop, Task, Tuning};

const ASK_FOR_NOTES: &str = "Your context is nearly full, and this conversation will restart from your \
    notes. Call no tool now. Write down what you have learned, with files and lines; what you have \
    changed; which commands work; and what is left to do.";
/// The share of the dollars, tokens or minutes at which the model is told to finish.
const NEARLY_SPENT: f64 = 0.85;
const SMALLEST_SUMMARY: usize = 600;

pub(super) struct Dialogue<'a> {
    agent: &'a Agent,
    task: Task,
    pub tools: Vec<Tool>,
    pub tuning: Tuning,
    pub journal: Journal,
    model: Arc<dyn Model>,
    conversation: Conversation,
    steps: u32,
    restarts: usize,
    /// The conversation's bytes when it began, and when the model last took it.
    opening_size: usize,
    fitted_size: usize,
    asked_for_notes: bool,
    told_to_finish: bool,
}

impl<'a> Dialogue<'a> {
    pub fn start(agent: &'a Agent, task: Task, tools: Vec<Tool>) -> Result<Self, Stop> {
        agent.check_budget()?;
        let (model, tuning) = (agent.model_for(task.role)?, agent.settings.tuning);
        let conversation = agent.open(&*model, &task, task.prompt.clone(), &tools);
        Ok(Self {
            agent,
            task,
            tools,
            tuning,
            journal: Journal::default(),
            model,
            opening_size: conversation.size(),
            conversation,
            steps: 0,
            restarts: 0,
            fitted_size: 0,
            asked_for_notes: false,
            told_to_finish: false,
        })
    }

    /// The next reply that needs an answer.
    pub async fn listen(&mut self) -> Result<Reply, Stop> {
        loop {
            match self.call().await? {
                Ok(reply) if reply.ending == Ending::Paused && reply.calls.is_empty() => {}
                Ok(reply) if reply.ending == Ending::Refused => self.fall_back(self.refusal(&reply))?,
                Ok(reply) if reply.ending == Ending::ContextFull => self.shrink(&reply.stop)?,
                Ok(reply) if self.asked_for_notes && reply.calls.is_empty() => {
                    self.journal.set_notes(&reply.text);
                    self.restart(self.tuning.summary_bytes)?;
                }
                Ok(reply) => return Ok(reply),
                Err(ModelError::Overflow(complaint)) => self.shrink(&complaint)?,
                Err(ModelError::Failed(failure)) if self.may_start_over(&failure) => {
                    self.restarts += 1;
                    let why = failure.message.as_data();
                    self.agent.log.notice(format!("{why}; the conversation restarts from a summary"));
                    self.reopen(self.tuning.summary_bytes);
                }
                Err(ModelError::Failed(failure)) => {
                    self.agent.retire(&*self.model);
                    self.fall_back(failure)?;
                }
            }
        }
    }

    /// Sends the results of the last reply's calls, and any word of ours.
    pub fn answer(&mut self, results: Vec<ToolResult>, nudge: Option<String>) -> Result<(), Stop> {
        if self.asked_for_notes {
            // It went on working rather than write them.
            return self.restart(self.tuning.summary_bytes);
        }
        self.asked_for_notes = self.is_nearly_full(results.iter().map(|result| result.output.len()).sum());
        let text = if self.asked_for_notes {
            Some(ASK_FOR_NOTES.to_owned())
        } else {
            nudge.into_iter().chain(self.budget_warning()).reduce(|one, other| format!("{one}\n{other}"))
        };
        if let Some(text) = text.clone() {
            self.agent.log.append(Event::ModelNudged { text });
        }
        self.conversation.push(Turn::User { results, text });
        Ok(())
    }

    async fn call(&mut self) -> Result<Result<Reply, ModelError>, Stop> {
        let agent = self.agent;
        agent.log.check()?;
        agent.check_budget()?;
        if self.task.max_steps.is_some_and(|max| self.steps >= max) {
            let message =
                format!("the {} role did not finish in {} model calls", word(self.task.role), self.steps);
            return Err(Stop::Budget { code: ReasonCode::BudgetPhaseSteps, message });
        }
        agent.admit_call()?;
        let started = Instant::now();
        let reply = tokio::time::timeout(agent.time_left(), self.model.reply(&self.conversation, &agent.log));
        let reply = match reply.await.map_err(|_| agent.ledger().out_of_time())? {
            Ok(reply) => reply,
            error => return Ok(error),
        };
        self.steps += 1;
        let cost = agent.charge(&*self.model, &reply);
        agent.log.append(Event::ModelReplied(ModelReply {
            text: reply.text.clone(),
            calls: reply.calls.clone(),
            stop: reply.stop.clone(),
            usage: reply.usage,
            dollars: cost.dollars,
            assumed_dollars: cost.assumed_dollars,
            duration_ms: started.elapsed().as_millis() as u64,
        }));
        self.fitted_size = self.conversation.size();
        self.conversation.push(Turn::Model(reply.clone()));
        Ok(Ok(reply))
    }

    /// Old turns cannot be mended, since signatures cover them, but they can be left behind.
    fn may_start_over(&self, failure: &Failure) -> bool {
        failure.code == ReasonCode::ModelHistoryRefused
            && self.conversation.replies().next().is_some()
            && self.restarts < self.tuning.max_restarts
    }

    fn is_nearly_full(&self, new_bytes: usize) -> bool {
        let counted = self.conversation.replies().next_back().map_or(0, |reply| reply.usage.total() as usize);
        let grown = (self.conversation.size() + new_bytes).saturating_sub(self.opening_size);
        // A restart must win back more than its summary takes.
        counted.saturating_add(new_bytes / 3) >= self.tuning.context_tokens
            && grown > self.tuning.summary_bytes.min(self.tuning.context_tokens)
    }

    fn budget_warning(&mut self) -> Option<String> {
        let ledger = self.agent.ledger();
        let own = self.task.max_steps.map_or(u32::MAX, |max| max.saturating_sub(self.steps));
        let warning = match ledger.steps_left().min(own) {
            0 => return None,
            left if left as usize <= self.tuning.steps_left_warning => {
                format!("Replies left to you: {left}.")
            }
            _ if ledger.share_spent() >= NEARLY_SPENT => "The run's budget is nearly spent.".into(),
            _ => return None,
        };
        let is_news = !std::mem::replace(&mut self.told_to_finish, true);
        is_news.then(|| format!("{warning} Finish what matters most, and submit."))
    }

    /// The context is smaller than `context_tokens` says.
    fn shrink(&mut self, complaint: &Untrusted) -> Result<(), Stop> {
        if self.conversation.turns().len() < 3 {
            let (role, size) = (word(self.task.role), self.opening_size / 1000);
            let message = format!(
                "the {role} prompt, about {size} KB, does not fit the context of {}: {}",
                self.model.name(),
                complaint.as_data()
            );
            let hint =
                "use a model with a larger context, raise the server's context size, or shorten the report";
            return self.fall_back(Failure::service(ReasonCode::PromptTooLarge, message).hint(hint));
        }
        self.tuning.halve_output();
        let known_room = self.fitted_size.saturating_sub(self.opening_size) / 2;
        self.restart(known_room.max(SMALLEST_SUMMARY).min(self.tuning.summary_bytes))
    }

    fn restart(&mut self, summary_bytes: usize) -> Result<(), Stop> {
        self.restarts += 1;
        if self.restarts > self.tuning.max_restarts {
            return Err(Stop::Stuck(format!(
                "the model's context filled {} times in one phase",
                self.restarts
            )));
        }
        self.agent.log.notice("the model's context is full; the conversation restarts from a summary");
        self.reopen(summary_bytes);
        Ok(())
    }

    fn fall_back(&mut self, failure: Failure) -> Result<(), Stop> {
        let other = self.agent.settings.fallback.clone().filter(|other| other.name() != self.model.name());
        let Some(fallback) = other else { return Err(failure.into()) };
        self.agent.log.notice(format!(
            "{}; {} starts the phase again",
            failure.message.as_data(),
            fallback.name()
        ));
        (self.model, self.tuning) = (fallback, self.agent.settings.tuning);
        self.reopen(self.tuning.summary_bytes);
        Ok(())
    }

    /// No old turn is carried over: signatures bind each to its model and to all that came before it.
    fn reopen(&mut self, summary_bytes: usize) {
        let mut prompt = self.task.prompt.clone();
        if !self.journal.is_empty() {
            prompt += &format!("\n\n{}", self.journal.summary(summary_bytes));
        }
        self.conversation = self.agent.open(&*self.model, &self.task, prompt, &self.tools);
        self.opening_size = self.conversation.size();
        (self.asked_for_notes, self.told_to_finish) = (false, false);
    }

    fn refusal(&self, reply: &Reply) -> Failure {
        let words =
            Untrusted::new(format!("{} {}", reply.stop.as_data(), reply.text.as_data())).one_line(300);
        Failure::service(
            ReasonCode::ModelRefused,
            format!("{} declined to go on: {}", self.model.name(), words.as_data()),
        )
        .hint("read the report for what set it off, or try another --model")
    }
}
