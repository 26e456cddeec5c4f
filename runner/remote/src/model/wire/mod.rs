//! The vendors' formats. Each is one file that does no I/O, and one entry in [`PROVIDERS`].

mod anthropic;
mod compatible;
mod gemini;
mod json;
mod openai;

use std::collections::{BTreeMap, BTreeSet};

use runner_record::Untrusted;
use runner_record::event::{CallRecord, Usage};
use serde_json::Value;

use super::fault::Fault;
use super::{Conversation, Ending, ModelSettings, Reply};

/// In the order in which a default is chosen.
pub(super) const PROVIDERS: &[&Provider] =
    &[&anthropic::PROVIDER, &openai::PROVIDER, &gemini::PROVIDER, &compatible::PROVIDER];

pub(super) struct Provider {
    pub name: &'static str,
    /// The first that is set wins.
    pub key_variables: &'static [&'static str],
    /// Hosts that serve this format and have a key variable of their own, which comes first.
    pub host_keys: &'static [(&'static str, &'static str)],
    pub base_variable: &'static str,
    /// None for servers that may be anywhere and may need no key.
    pub vendor: Option<Vendor>,
    pub silence_seconds: u64,
    pub wire: fn(env: &BTreeMap<String, String>) -> Box<dyn Wire>,
}

pub(super) struct Vendor {
    pub base_url: &'static str,
    /// The key variable to suggest.
    pub usual_key: &'static str,
    /// It has a built-in price, so that the dollar budget holds with no configuration.
    pub default_model: &'static str,
}

/// Everything that goes into one request.
pub(super) struct Ask<'a> {
    pub model: &'a str,
    pub key: Option<&'a str>,
    pub settings: &'a ModelSettings,
    pub conversation: &'a Conversation,
    /// What this server has objected to so far.
    pub refused: &'a BTreeSet<Extra>,
}

/// A part of a request that some servers refuse, and that we can do without.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Extra {
    ApiVersion,
    CacheHint,
    EncryptedReasoning,
    OutputLimit,
    Streaming,
    StreamUsage,
}

impl Ask<'_> {
    fn may_use(&self, extra: Extra) -> bool {
        !self.refused.contains(&extra)
    }

    fn streams(&self) -> bool {
        self.settings.stream && self.may_use(Extra::Streaming)
    }
}

pub(super) struct Request {
    /// Below the base URL, with any query.
    pub path: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Value,
}

/// Where a stream stands after an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    Partial,
    /// The reply is whole, though figures may still follow.
    Whole,
    Over,
}

pub(super) trait Wire: Send + Sync {
    fn request(&self, ask: &Ask) -> Request;

    /// Adds a stream's event to `body`, which grows into what the server sends when it does not stream.
    fn fold(&self, body: &mut Value, event: Value) -> Progress;

    fn read(&self, body: Value, conversation: &Conversation) -> Result<Reply, Fault>;

    /// Words in a server's complaint, in lower case, and the extra that they object to.
    fn extras(&self) -> &'static [(&'static str, Extra)];
}

/// Gathers a reply from a vendor's parts.
struct Draft {
    turn: usize,
    text: String,
    calls: Vec<CallRecord>,
}

impl Draft {
    fn new(conversation: &Conversation) -> Self {
        Self { turn: conversation.turns.len(), text: String::new(), calls: Vec::new() }
    }

    /// Returns the call's id, which is made up if the server's is missing or taken.
    fn call(&mut self, id: &Value, name: &Value, arguments: &Value) -> String {
        let mut id = json::text(id).to_owned();
        let mut attempt = self.calls.len();
        while id.is_empty() || self.calls.iter().any(|call| call.id.as_data() == id) {
            id = format!("call_{}_{attempt}", self.turn);
            attempt += 1;
        }
        self.calls.push(CallRecord {
            id: Untrusted::new(&id),
            name: Untrusted::new(json::text(name)),
            arguments: Untrusted::new(
                arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned),
            ),
        });
        id
    }

    fn finish(mut self, stop: &str, usage: Usage, mut echo: Value) -> Reply {
        let ending = Ending::of(stop);
        if ending == Ending::Garbled {
            self.calls.clear();
            echo = Value::Null;
        }
        Reply {
            text: Untrusted::new(self.text),
            calls: self.calls,
            ending,
            stop: Untrusted::new(stop),
            usage,
            echo,
            ..Reply::default()
        }
    }
}

fn bearer(key: Option<&str>) -> Vec<(&'static str, String)> {
    key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
}
