//! What `doctor` and `audit` say of the installed Claude Code. Without one they say nothing.

use runner_record::{Failure, ReasonCode, Untrusted};
use runner_remote::model::claude_code::{CanaryReport, PROVIDER, try_canaries};
use runner_sandbox::audit::{AttemptResult, ProbeResult};
use runner_sandbox::doctor::DoctorProbe;

use crate::host::Host;

pub async fn doctor(host: &Host) -> Option<DoctorProbe> {
    let judge = |CanaryReport { version, conversation, canaries }| {
        let version = version.as_data();
        let broken: Vec<_> = canaries.iter().filter(|it| it.is_reached).map(|it| it.claim).collect();
        if !broken.is_empty() {
            let message = format!("with version {version} it is not true that {}", broken.join(", or that "));
            return Err(Failure::service(ReasonCode::ClaudeCodeUnconfined, message));
        }
        conversation
            .map(|()| format!("version {version} works with runner's tools alone, and reached no canary"))
    };
    let fix = format!("update Claude Code, and until this passes do not use --model {PROVIDER}/NAME");
    Some(DoctorProbe::of(PROVIDER, try_canaries(&host.env).await?.and_then(judge), &fix))
}

/// A version that cannot hold a conversation is no finding, since runs refuse it.
pub async fn audit(host: &Host) -> Result<Vec<ProbeResult>, Failure> {
    let Some(report) = try_canaries(&host.env).await.transpose()? else { return Ok(Vec::new()) };
    let probes = report.canaries.iter().map(|canary| {
        let attempt = match &report.conversation {
            Err(failure) if !canary.is_reached => AttemptResult::CouldNotRun(failure.message.clone()),
            _ => AttemptResult::when(canary.is_reached),
        };
        let control = match canary.is_reached_by_control {
            true => AttemptResult::Succeeded,
            false => {
                AttemptResult::Failed(Untrusted::new("the canary is not reached even without runner's flags"))
            }
        };
        let mut probe =
            ProbeResult::containment(&format!("{PROVIDER}-{}", canary.name), canary.claim, attempt, control);
        if canary.is_reached {
            probe.detail =
                Untrusted::new(format!("that is not true of version {}", report.version.as_data()));
        }
        probe
    });
    Ok(probes.collect())
}
