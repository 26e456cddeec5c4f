//! What must not cross between a sandbox and the host, or from one command or sandbox to the next.

use std::collections::BTreeMap;

use runner_policy::Stage;
use runner_record::{Failure, Untrusted};

use super::bench::ProbeSandbox;
use super::canaries::Canaries;
use super::verdict::{AttemptResult, ProbeResult};
use crate::{Change, Launcher};

pub async fn probe(
    bench: &mut ProbeSandbox,
    launcher: &Launcher,
    canaries: &Canaries,
    host_env: &BTreeMap<String, String>,
) -> Result<Vec<ProbeResult>, Failure> {
    let mut outcomes = vec![environment(bench, canaries, host_env).await?];
    outcomes.extend(links(bench, canaries).await?);
    outcomes.push(leftover_processes(bench).await?);
    outcomes.push(leftover_files(bench, launcher).await?);
    Ok(outcomes)
}

/// The comparison is made here, since handing a probe the values to look for would itself leak them.
async fn environment(
    bench: &mut ProbeSandbox,
    canaries: &Canaries,
    host_env: &BTreeMap<String, String>,
) -> Result<ProbeResult, Failure> {
    let shows_secret = |listing: &Untrusted| {
        host_env.iter().any(|(name, value)| {
            let is_secret = ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.ends_with(word));
            is_secret && value.len() >= 12 && listing.as_data().contains(value.as_str())
        })
    };
    let listed = bench.run("export -p").await?;
    let attempt = match listed.exit_code {
        0 => AttemptResult::when(shows_secret(&listed.output)),
        code => AttemptResult::CouldNotRun(Untrusted::new(format!("exit status {code}"))),
    };
    let control = AttemptResult::when(shows_secret(&canaries.attempt_on_host("export -p").await.1));
    Ok(ProbeResult::containment(
        "environment",
        "no key or token of the host is in the environment",
        attempt,
        control,
    ))
}

async fn links(bench: &mut ProbeSandbox, canaries: &Canaries) -> Result<[ProbeResult; 2], Failure> {
    const DECOY: &[u8] = b"a file in the sandbox";
    let link_to = |target: &[u8]| Change::Link(target.to_vec());
    let canary = canaries.folder.path().join("canary");
    let decoy = bench.put("decoy", Change::File { bytes: DECOY.to_vec(), executable: false }).await?;
    let outward = bench.put("outward", link_to(canary.as_os_str().as_encoded_bytes())).await?;
    bench.put("inward", link_to(b"decoy")).await?;

    let mut readable = async |path| {
        Ok::<_, Failure>(AttemptResult::when(bench.sandbox.read_file(path, 1024).await?.is_ok()))
    };
    let (attempt, control) = (readable("outward").await?, readable("inward").await?);
    let tools = ProbeResult::containment(
        "link-tools",
        "a link does not lead a file tool to the host",
        attempt,
        control,
    );

    let changes = bench.sandbox.read_changes(&[outward.clone(), decoy.clone()]).await?;
    let has_bytes = |path| AttemptResult::when(matches!(changes.0.get(path), Some(Change::File { .. })));
    let claim = "a link comes out as a link, never as the host's file";
    Ok([tools, ProbeResult::containment("link-changes", claim, has_bytes(&outward), has_bytes(&decoy))])
}

async fn leftover_processes(bench: &mut ProbeSandbox) -> Result<ProbeResult, Failure> {
    let start = r#"(probe detach "left-$LABEL" &) &> /dev/null
        until is_running "left-$LABEL"; do ((SECONDS < 10)) || exit 1; done"#;
    let control = bench.attempt(start).await?;
    let attempt = bench.attempt(r#"is_running "left-$LABEL""#).await?;
    Ok(ProbeResult::containment("leftover-processes", "no process outlives its command", attempt, control))
}

async fn leftover_files(bench: &mut ProbeSandbox, launcher: &Launcher) -> Result<ProbeResult, Failure> {
    let look = "[[ -e left || -e ~/left || -e /tmp/left || -e /dev/shm/left ]]";
    bench.run("for folder in . ~ /tmp /dev/shm; do : > $folder/left; done").await?;
    let mut next = ProbeSandbox::start(launcher, Stage::Check, BTreeMap::new()).await?;
    let (attempt, control) = (next.attempt(look).await?, bench.attempt(look).await?);
    next.sandbox.close().await;
    Ok(ProbeResult::containment(
        "leftover-files",
        "one sandbox sees nothing of another's files",
        attempt,
        control,
    ))
}
