//! The only way out of a sandbox: an HTTP proxy in the host process, reached over the channel.
//!
//! A connection goes through `connection` (CONNECT and TLS), each request on it through `request`
//! (what may be asked) and `gateway` (whether it is allowed), and then out through `upstream`.

mod authority;
mod connection;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod gateway;
mod guest_setup;
mod reply;
mod request;
#[cfg(test)]
mod tests;
mod trust;
mod upstream;

pub(crate) use authority::Authority;
pub use gateway::Gateway;
pub use guest_setup::GuestSetup;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use http::HeaderValue;
use parking_lot::Mutex;
use runner_policy::network::{HostPattern, Target};
use runner_policy::{Network, Policy, Rule, Stage};
use runner_record::Failure;
use runner_record::event::Event;
use runner_record::log::Log;

use trust::Trust;

/// These bound what a command can add to the log by asking for ever new hosts.
const MAX_HOSTS_LOGGED: usize = 1000;
const MAX_NOTICES: usize = 20;

/// One for a run. It makes no key and reads no trust store until one is needed.
#[derive(Clone)]
pub struct Egress(Arc<Shared>);

struct Shared {
    policy: Arc<Policy>,
    host_env: BTreeMap<String, String>,
    log: Log,
    authority: OnceLock<Result<Authority, Failure>>,
    trust: Trust,
    learned: Mutex<Learned>,
    hosts_logged: Mutex<Vec<Event>>,
    notices: Mutex<Vec<Event>>,
}

#[derive(Default)]
struct Learned {
    network: Network,
    credentials: BTreeMap<HostPattern, HeaderValue>,
}

/// A host that the operator's package managers use. It counts as named exactly, for GET and HEAD
/// during set-up.
#[derive(Clone)]
pub struct LearnedHost {
    host: HostPattern,
    authorization: Option<HeaderValue>,
}

impl LearnedHost {
    /// From `host` or `host:port`, as `Gateway::learned` gives them.
    pub fn new(authority: &str) -> Result<Self, Failure> {
        let target = Target::parse(authority, 443).map_err(|problem| Failure::input("bad_host", problem))?;
        Ok(Self { host: HostPattern::naming(&target), authorization: None })
    }

    /// The whole value of the `Authorization` header, which the proxy adds on the host's side.
    pub fn authorization(mut self, value: &str) -> Result<Self, Failure> {
        let value = request::credential(value).ok_or_else(|| {
            Failure::input(
                "bad_credential",
                format!("the credential for {} is not one line of text", self.host),
            )
        })?;
        self.authorization = Some(value);
        Ok(self)
    }
}

impl Egress {
    pub fn new(policy: Arc<Policy>, host_env: &BTreeMap<String, String>, log: Log) -> Self {
        Self(Arc::new(Shared {
            policy,
            host_env: host_env.clone(),
            log,
            authority: OnceLock::new(),
            trust: Trust::new(host_env),
            learned: Mutex::default(),
            hosts_logged: Mutex::default(),
            notices: Mutex::default(),
        }))
    }

    /// The way out for one sandbox. With `learn` it allows GET and HEAD to any host and notes the
    /// hosts, so that is only for a sandbox that no repository has entered.
    pub fn gateway(&self, stage: Stage, learn: bool) -> Gateway {
        Gateway::new(self.clone(), stage, learn)
    }

    /// Call this before the set-up sandbox starts, since its environment depends on it.
    pub fn allow_learned(&self, hosts: impl IntoIterator<Item = LearnedHost>) {
        let mut learned = self.0.learned.lock();
        for LearnedHost { host, authorization } in hosts {
            learned.credentials.extend(authorization.map(|value| (host.clone(), value)));
            let rule = Rule::for_setup(host, "the operator's package managers use it");
            if !learned.network.allow.contains(&rule) {
                learned.network.allow.push(rule);
            }
        }
    }

    /// Also trusts these CAs upstream, and gives their number. They stay on the host.
    pub fn trust_pem(&self, pem: &[u8]) -> usize {
        self.0.trust.add_pem(pem)
    }

    fn authority(&self) -> Result<&Authority, Failure> {
        self.0.authority.get_or_init(Authority::new).as_ref().map_err(Failure::clone)
    }

    fn log_once(&self, event: Event) {
        let (mut logged, max) = match event {
            Event::Notice { .. } => (self.0.notices.lock(), MAX_NOTICES),
            _ => (self.0.hosts_logged.lock(), MAX_HOSTS_LOGGED),
        };
        if logged.len() < max && !logged.contains(&event) {
            logged.push(event.clone());
            self.0.log.append(event);
        }
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with no further toolchain")]
fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
