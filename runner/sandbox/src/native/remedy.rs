//! Why the kernel refuses user namespaces, and how to allow them.

use std::path::Path;

use runner_guest::protocol::NO_NAMESPACES;
use runner_record::{Failure, ReasonCode};

/// Each setting that forbids user namespaces, the value with which it does, and the cure.
const SWITCHES: [(&str, &str, &str); 3] = [
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces, as Ubuntu does from 23.10. Lift that with \
         `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, or for runner alone with the profile \
         in docs/sandbox.md",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "allow them with `sudo sysctl kernel.unprivileged_userns_clone=1`",
    ),
    ("user/max_user_namespaces", "0", "allow them with `sudo sysctl user.max_user_namespaces=15000`"),
];

/// Adds the cure to a guest's failure to start.
pub(super) fn explain(failure: Failure) -> Failure {
    explain_with(failure, |setting| std::fs::read_to_string(Path::new("/proc/sys").join(setting)).ok())
}

fn explain_with(failure: Failure, setting: impl Fn(&str) -> Option<String>) -> Failure {
    let message = failure.message.as_data();
    let switch =
        SWITCHES.iter().find(|(name, value, _)| setting(name).is_some_and(|set| set.trim() == *value));
    let is_denied =
        ["EPERM", "EACCES", "not permitted", "ermission denied"].iter().any(|word| message.contains(word));
    let is_early = ["mount", "name the host", "loopback"].iter().any(|step| message.contains(step));
    if !(message.contains(NO_NAMESPACES) || (is_denied && is_early)) {
        return failure;
    }
    let cure = switch.map_or(
        "the native backend needs user namespaces and a whole /proc, which most containers withhold",
        |switch| switch.2,
    );
    Failure::service(ReasonCode::NoUserNamespaces, message).hint(format!("{cure}; or use `--backend docker`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ubuntu_s_restriction_is_named_with_its_cure() {
        let ubuntu = |setting: &str| setting.contains("apparmor").then(|| "1\n".to_owned());
        for step in [NO_NAMESPACES, "could not bring loopback up"] {
            let failure = explain_with(
                Failure::service(ReasonCode::SandboxFailed, format!("the sandbox {step}: EPERM")),
                ubuntu,
            );
            assert_eq!(failure.code, ReasonCode::NoUserNamespaces);
            assert!(
                failure
                    .hint
                    .unwrap()
                    .as_data()
                    .contains("sysctl kernel.apparmor_restrict_unprivileged_userns=0")
            );
        }
        let unrelated = Failure::service(ReasonCode::SandboxDied, "the sandbox ended unexpectedly");
        assert_eq!(explain_with(unrelated.clone(), ubuntu), unrelated);
    }
}
