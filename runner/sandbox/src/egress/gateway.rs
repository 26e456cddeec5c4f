//! One sandbox's way out: what it is allowed, and the record of what it was refused.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::HeaderValue;
use parking_lot::Mutex;
use runner_policy::network::{Denial, HostPattern, Reach, Target};
use runner_policy::{Method, Stage};
use runner_record::Untrusted;
use runner_record::event::{Event, Refusal};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;

use super::reply::{self, Reply, Stop};
use super::{Egress, connection, request};

/// Further connections wait, which bounds the host's memory and descriptors.
const MAX_CONNECTIONS: usize = 200;
/// Distinct refusals kept for one command.
const MAX_REFUSALS: usize = 50;
const MAX_LEARNED: usize = 100;

#[derive(Clone)]
pub struct Gateway(Arc<State>);

struct State {
    egress: Egress,
    stage: Stage,
    /// Present in learning mode.
    learned: Option<Mutex<BTreeSet<HostPattern>>>,
    refusals: Mutex<BTreeSet<Refusal>>,
    connections: Semaphore,
}

/// Leave to send one request.
pub(super) struct Pass {
    pub reach: Reach,
    pub authorization: Option<HeaderValue>,
    by_policy: bool,
}

impl Gateway {
    pub(super) fn new(egress: Egress, stage: Stage, learn: bool) -> Self {
        Self(Arc::new(State {
            egress,
            stage,
            learned: learn.then(Mutex::default),
            refusals: Mutex::default(),
            connections: Semaphore::new(MAX_CONNECTIONS),
        }))
    }

    /// Serves one connection from the sandbox to its end. Dropping the future ends it too.
    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        if let Ok(_turn) = self.0.connections.acquire().await {
            connection::serve(self, Box::new(stream)).await;
        }
    }

    /// What was refused since the last call. A refusal is recorded before the client hears of it.
    pub fn take_refusals(&self) -> Vec<Refusal> {
        std::mem::take(&mut *self.0.refusals.lock()).into_iter().collect()
    }

    /// In learning mode, the hosts that answered, each as `host` or `host:port`.
    pub fn learned(&self) -> Vec<String> {
        let hosts = self.0.learned.iter().flat_map(|hosts| hosts.lock().clone());
        hosts.map(|host| host.to_string()).collect()
    }

    pub(super) fn egress(&self) -> &Egress {
        &self.0.egress
    }

    pub(super) fn learns(&self) -> bool {
        self.0.learned.is_some()
    }

    pub(super) fn allowed_hosts(&self) -> Vec<HostPattern> {
        let shared = &self.egress().0;
        let learned = shared.learned.lock();
        let rules = shared.policy.network.allow.iter().chain(&learned.network.allow);
        rules.filter(|rule| rule.stages.contains(&self.0.stage)).map(|rule| rule.host.clone()).collect()
    }

    /// A tunnel opens when some request through it could be allowed.
    pub(super) fn admit_tunnel(&self, target: &Target) -> Result<(), Denial> {
        let shared = &self.egress().0;
        let by_policy = shared.policy.network.admits_host(self.0.stage, target);
        match (by_policy, shared.learned.lock().network.admits_host(self.0.stage, target)) {
            (Err(one), Err(other)) if !self.learns() => Err(one.max(other)),
            _ => Ok(()),
        }
    }

    pub(super) fn admit(&self, target: &Target, method: Method) -> Result<Pass, Stop> {
        let shared = &self.egress().0;
        let by_policy = shared.policy.network.decide(self.0.stage, target, method);
        let learned = shared.learned.lock();
        let by_learning = match learned.network.decide(self.0.stage, target, method) {
            Err(_) if self.learns() && matches!(method, Method::Get | Method::Head) => Ok(Reach::Learning),
            decision => decision.map(|grant| grant.reach),
        };
        let reach = match (&by_policy, by_learning) {
            (Err(one), Err(other)) => return Err(Stop::Denied(other.max(*one))),
            (Ok(grant), other) => other.map_or(grant.reach, |other| other.max(grant.reach)),
            (Err(_), Ok(reach)) => reach,
        };
        let authorization = match by_policy.as_ref().ok().and_then(|grant| grant.credential_env.as_ref()) {
            Some(name) => Some(self.credential_from(name)?),
            // A mirror's credential goes only with what learning allows: reading, during set-up.
            None if by_learning.is_ok() => learned.credentials.get(&HostPattern::naming(target)).cloned(),
            None => None,
        };
        Ok(Pass { reach, authorization, by_policy: by_learning.is_err() })
    }

    fn credential_from(&self, name: &str) -> Result<HeaderValue, Stop> {
        self.egress().0.host_env.get(name).and_then(|value| request::credential(value)).ok_or_else(|| {
            Stop::Failed(format!(
                "the policy's credential_env is {name}; set it on the host to one line of text"
            ))
        })
    }

    pub(super) fn note_answer(&self, target: &Target, method: Method, pass: &Pass) {
        if let Some(mut learned) = self.0.learned.as_ref().map(Mutex::lock)
            && learned.len() < MAX_LEARNED
        {
            learned.insert(HostPattern::naming(target));
        }
        self.egress().log_once(Event::HostReached {
            stage: self.0.stage,
            host: Untrusted::new(target.host.to_string()),
            port: target.port,
            method,
            learned: !pass.by_policy,
        });
    }

    /// Records why a request went no further, and gives the client's answer.
    pub(super) fn stop(&self, target: &Target, method: &str, stop: Stop) -> Reply {
        let (reason, rule) = match stop {
            Stop::Denied(denial) => {
                (denial.to_string(), runner_policy::Rule::that_allows(self.0.stage, target, method))
            }
            Stop::Never(reason) => (format!("{reason}{}", Refusal::NO_RULE), None),
            Stop::Failed(problem) => {
                // Most clients show nothing of a 502, so the person hears it from us.
                let text = format!("the sandbox's proxy could not reach {target}: {problem}");
                self.egress().log_once(Event::Notice { text: Untrusted::new(&text) });
                return reply::bad_gateway(&text);
            }
        };
        let refusal = Refusal::Network {
            stage: self.0.stage,
            host: Untrusted::new(target.host.to_string()),
            port: target.port,
            method: Untrusted::new(format!("{method:.20}")),
            reason,
        };
        let answer = reply::forbidden(&refusal, rule);
        let mut refusals = self.0.refusals.lock();
        if refusals.len() < MAX_REFUSALS {
            refusals.insert(refusal);
        }
        answer
    }
}
