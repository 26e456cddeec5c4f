//! What isolation a guest obtained, and whether the policy is content with it.

use runner_guest::protocol::Ready;
use runner_policy::Policy;
use runner_record::event::Isolation;
use runner_record::{Failure, ReasonCode};

pub(crate) const EXPOSED_GUEST: &str =
    "this runtime lets commands open the guest's channel, and forge its replies";

pub(crate) fn describe(ready: &Ready, isolation: &mut Isolation) {
    let layers = [
        ("namespaces", true),
        ("seccomp", true),
        ("landlock", ready.landlock),
        ("cgroups", ready.memory_cgroup && ready.pids_cgroup),
    ];
    isolation.layers =
        layers.into_iter().filter(|(_, has)| *has).map(|(layer, _)| layer.to_owned()).collect();
    let notes = [
        (ready.landlock, "the kernel offers no Landlock"),
        (ready.memory_cgroup, "no cgroup holds the memory limit, so the guest polls for it"),
        (ready.pids_cgroup, "no cgroup holds the process limit, so an rlimit does"),
        (ready.reports_calls, "there is no seccomp listener, so refused system calls go unseen"),
        (!ready.exposed, EXPOSED_GUEST),
    ];
    isolation.notes.extend(notes.into_iter().filter(|(has, _)| !has).map(|(_, note)| note.to_owned()));
}

pub(crate) const LANDLOCK_REMEDY: &str =
    "use Linux 5.19 or later, with `landlock` in the kernel's `lsm=` list; gVisor has none";

pub(crate) fn check_minimum(
    policy: &Policy,
    isolation: &Isolation,
    cgroup_remedy: &str,
) -> Result<(), Failure> {
    let Some(layer) = policy.isolation.minimum.iter().find(|layer| !isolation.layers.contains(layer)) else {
        return Ok(());
    };
    let how = match layer.as_str() {
        "landlock" => LANDLOCK_REMEDY,
        "cgroups" => cgroup_remedy,
        _ => "`runner doctor` says what this machine lacks",
    };
    let message =
        format!("the policy requires {layer}, which the {} backend did not get here", isolation.backend);
    Err(Failure::service(ReasonCode::IsolationTooWeak, message)
        .hint(format!("{how}; or take it out of isolation.minimum")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_layer_that_the_policy_requires_refuses_the_run() {
        let mut isolation = Isolation::default();
        describe(&Ready { memory_cgroup: true, pids_cgroup: true, ..Ready::default() }, &mut isolation);
        let verdict = |layer| {
            let policy =
                Policy::overlaid(&format!("isolation.minimum = ['{layer}']"), "policy.toml").unwrap();
            check_minimum(&policy, &isolation, "")
        };
        assert_eq!(verdict("cgroups"), Ok(()));
        let failure = verdict("landlock").unwrap_err();
        assert!(
            failure.message.as_data().contains("landlock")
                && failure.hint.unwrap().as_data().contains("lsm=")
        );
    }
}
