//! What another policy would have decided about the things that a run asked for.

use runner_policy::network::{Denial, Reach, Target};
use runner_policy::{Method, Policy, Stage};
use runner_record::Untrusted;
use runner_record::event::{Event, Refusal};
use runner_record::run::Run;
use serde::Serialize;

use super::addition::{Refused, limit, patch_refusals};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allowed,
    Refused,
    /// The limit is higher, and the log cannot tell whether that is enough.
    Raised,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Replayed {
    pub what: Untrusted,
    pub was: Decision,
    pub now: Decision,
}

/// Covers every refusal, every host that answered, the final patch and the models. The log does not hold
/// the system calls that were allowed, or how near a command came to a limit.
pub fn replay(run: &Run, then: &Policy, other: &Policy) -> Vec<Replayed> {
    let refused = Refused::in_run(run.events(), then).into_iter().map(|Refused { refusal, .. }| Replayed {
        what: subject(&refusal),
        was: Decision::Refused,
        now: reconsider(&refusal, then, other),
    });
    let allowed = |what, still| Replayed { what, was: Decision::Allowed, now: decision(still) };
    let reached = run.events().filter_map(|event| {
        let Event::HostReached { stage, host, port, method, learned } = event else { return None };
        let still = *learned || reach(other, *stage, host, *port, *method).is_some();
        Some(allowed(request(*stage, method.name(), host, *port), still))
    });
    let was_refused = |refusal: &Refusal| {
        patch_refusals(run.files(), then).iter().any(|old| subject(old) == subject(refusal))
    };
    let patch = patch_refusals(run.files(), other).into_iter().filter(|refusal| !was_refused(refusal));
    let models = run.models_used().into_iter().filter(|model| !other.models.allows_model(model));
    refused
        .chain(reached)
        .chain(patch.map(|refusal| allowed(subject(&refusal), false)))
        .chain(models.map(|model| allowed(Untrusted::new(format!("the model {model}")), false)))
        .collect()
}

fn reconsider(refusal: &Refusal, then: &Policy, other: &Policy) -> Decision {
    match refusal {
        Refusal::Network { reason, .. } if reason.ends_with(Refusal::NO_RULE) => Decision::Refused,
        Refusal::Network { stage, host, port, method, reason } => {
            // A refused CONNECT never showed its method, and is taken for a read.
            let reach = reach(other, *stage, host, *port, method.as_data().parse().unwrap_or(Method::Get));
            let needed = if *reason == Denial::Address.to_string() { Reach::Named } else { Reach::Public };
            decision(reach >= Some(needed))
        }
        Refusal::Syscall { name } => decision(other.syscalls.allowed().contains(name.as_data())),
        Refusal::Limit { key, .. } if limit(other, key) > limit(then, key) => Decision::Raised,
        Refusal::Limit { .. } => Decision::Refused,
        Refusal::PatchPath { path, .. } => decision(other.patch.protects(path.as_data()).is_none()),
    }
}

fn reach(policy: &Policy, stage: Stage, host: &Untrusted, port: u16, method: Method) -> Option<Reach> {
    let target = Target { host: host.as_data().parse().ok()?, port };
    policy.network.decide(stage, &target, method).ok().map(|grant| grant.reach)
}

fn decision(allowed: bool) -> Decision {
    if allowed { Decision::Allowed } else { Decision::Refused }
}

fn subject(refusal: &Refusal) -> Untrusted {
    match refusal {
        Refusal::Network { stage, host, port, method, .. } => request(*stage, method.as_data(), host, *port),
        Refusal::Syscall { name } => Untrusted::new(format!("the system call {}", name.as_data())),
        Refusal::Limit { key, .. } => Untrusted::new(format!("going past {key}")),
        Refusal::PatchPath { path, .. } => Untrusted::new(format!("a change to {}", path.as_data())),
    }
}

fn request(stage: Stage, method: &str, host: &Untrusted, port: u16) -> Untrusted {
    Untrusted::new(format!("{method} {}:{port} in the {} stage", host.as_data(), stage.name()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::addition::tests::network;

    #[test]
    fn each_refusal_is_decided_anew() {
        let file = r#"
            limits = { memory = "9G", seconds = 1 }
            network.allow = [{ host = "*.example.com", reason = "r" }]
            syscalls.allow = [{ name = "bpf", reason = "r" }]"#;
        let other = Policy::overlaid(file, "policy.toml").unwrap();
        let limit = |key: &str| Refusal::Limit { key: key.to_owned(), value: String::new() };
        for (refusal, expected) in [
            (network(Stage::Setup, "CONNECT", "a.example.com", Denial::Host), Decision::Allowed),
            (network(Stage::Setup, "POST", "a.example.com", Denial::Host), Decision::Refused),
            (network(Stage::Agent, "GET", "a.example.com", Denial::Host), Decision::Refused),
            (network(Stage::Setup, "GET", "a.example.com", Denial::Address), Decision::Refused),
            (network(Stage::Setup, "GET", "a.example.com", Refusal::NO_RULE), Decision::Refused),
            (Refusal::Syscall { name: Untrusted::new("bpf") }, Decision::Allowed),
            (Refusal::Syscall { name: Untrusted::new("mount") }, Decision::Refused),
            (limit("limits.memory"), Decision::Raised),
            (limit("limits.seconds"), Decision::Refused),
        ] {
            assert_eq!(reconsider(&refusal, &Policy::default(), &other), expected, "{refusal:?}");
        }
    }
}
