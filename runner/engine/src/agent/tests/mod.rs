//! The loop, against strict fakes of the model APIs. Real sandboxes are for the end-to-end tests.

mod limits;
mod replies;
mod restarts;

use runner_fakes::model::{self as fake, FakeModel, Reply, Request, Respond, Wire, call, say, shell};
use runner_remote::model::{ModelSettings, connect};
use serde::Deserialize;
use serde_json::json;

use super::perform::ToolAnswer;
use super::tools::Action;
use super::*;

#[derive(Debug, PartialEq, Deserialize)]
struct Answer {
    number: u32,
}

impl Submission for Answer {
    const TOOL: &str = "submit_answer";

    fn description() -> &'static str {
        "Ends the task."
    }

    fn schema() -> Value {
        json!({ "type": "object", "properties": { "number": { "type": "integer" } }, "required": ["number"] })
    }
}

fn submit(number: u32) -> Reply {
    call("submit_answer", json!({ "number": number }))
}

/// Notes each command. `print N` gives N bytes, and `poll` waits.
#[derive(Default)]
struct Commands(Vec<String>);

impl Performer for Commands {
    async fn perform(&mut self, action: Action, _: &Tuning, _: Duration) -> Result<ToolAnswer, Failure> {
        let Action::Run { command, .. } = action else { panic!("{action:?}") };
        let size = command.strip_prefix("print ").map_or(0, |size| size.parse().unwrap());
        let answer = ToolAnswer {
            waited: command == "poll",
            ..ToolAnswer::done(format!("ran {command}\n{}", "x".repeat(size)))
        };
        self.0.push(command);
        Ok(answer)
    }
}

struct Trial {
    server: FakeModel,
    agent: Agent,
    commands: Commands,
    events: Arc<Mutex<Vec<Event>>>,
    max_steps: Option<u32>,
}

fn model(server: &FakeModel) -> Arc<dyn Model> {
    connect(Some(&server.spec()), &server.env(), &ModelSettings::default()).unwrap()
}

impl Trial {
    fn new(script: impl Respond) -> Self {
        Self::with(Wire::Compatible, script, |_| {})
    }

    fn with(wire: Wire, script: impl Respond, adjust: impl FnOnce(&mut AgentSettings)) -> Self {
        let server = FakeModel::start(wire, script);
        let (fallback, budget, prices, tuning) = Default::default();
        let models = BTreeMap::from([(Role::Implement, model(&server))]);
        let mut settings = AgentSettings { models, fallback, budget, shared_budget: None, prices, tuning };
        adjust(&mut settings);
        let (log, events) = (Log::unsaved(), Arc::new(Mutex::new(Vec::new())));
        let seen = events.clone();
        log.watch(move |entry| seen.lock().push(entry.event.clone()));
        Self {
            server,
            agent: Agent::new(settings, log),
            commands: Commands::default(),
            events,
            max_steps: None,
        }
    }

    /// The check sends 13 back.
    async fn run(&mut self) -> Result<u32, Stop> {
        let (system, prompt) = ("Be careful.".into(), "Find the number.".into());
        let task = Task { role: Role::Triage, system, prompt, max_steps: self.max_steps };
        let check = async |answer: &Answer, _: &mut Commands| {
            Ok(if answer.number == 13 { Err("Unlucky.".to_owned()) } else { Ok(()) })
        };
        self.agent.work(task, &mut self.commands, check).await.map(|answer| answer.number)
    }

    /// The kind of stop, or its code.
    async fn stop(&mut self) -> String {
        match self.run().await.unwrap_err() {
            Stop::Budget { code, .. } => code.to_string(),
            Stop::Stuck(_) => "stuck".into(),
            Stop::Unreadable(_) => "unreadable".into(),
            Stop::Failed(failure) => failure.code.to_string(),
        }
    }

    fn news(&self) -> Vec<String> {
        self.server.requests().iter().map(Request::news).collect()
    }

    fn logged(&self, text: &str) -> usize {
        serde_json::to_string(&*self.events.lock()).unwrap().matches(text).count()
    }
}
