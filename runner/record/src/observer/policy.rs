//! The operator's policy holds: models, prompts, isolation, patch limits and protected paths.

use runner_policy::{Isolation, Models, Network, Patch, Policy, input};
use serde::Deserialize;

use super::patch::ModelChange;
use super::{Checked, Doubt, claims_a_pass, ensure, fail};
use crate::event::Gate;
use crate::run::words::short;
use crate::{Run, sha256};

/// The tables that the observer judges by. The others may differ from one release to the next.
#[derive(Deserialize)]
pub(super) struct Recorded {
    pub isolation: Isolation,
    pub network: Network,
    models: Models,
    patch: Patch,
}

pub(super) fn recorded(run: &Run) -> Result<Recorded, Doubt> {
    let start = run.start();
    ensure(
        sha256(start.policy.as_bytes()) == start.policy_digest,
        "the recorded policy does not match its digest",
    )?;
    input::parse_toml(&start.policy, "the recorded policy").or_else(|error| fail(error.message))
}

pub(super) fn check(run: &Run, change: &ModelChange, readers: Option<&Policy>) -> Checked {
    let recorded = recorded(run)?;
    models(run, &recorded.models, "the recorded policy")?;
    let mut detail = format!("the recorded policy {} holds", short(&run.start().policy_digest));
    if let Err(Doubt::Fail(why)) = patch(change, &recorded.patch, "the recorded policy") {
        let waived = run.waiver(Gate::Guardrails).is_some();
        ensure(waived || !claims_a_pass(run), &why)?;
        detail =
            format!("{why}, and {}", if waived { "a person waived that" } else { "the run did not pass" });
    }
    // A waiver in a stranger's log does not bind the reader.
    if let Some(policy) = readers {
        models(run, &policy.models, "your policy")?;
        patch(change, &policy.patch, "your policy")?;
        for layer in &policy.isolation.minimum {
            let everywhere = run.isolations().iter().all(|isolation| isolation.layers.contains(layer));
            ensure(everywhere, format!("a sandbox lacked {layer}, which your policy requires"))?;
        }
        detail += "; your policy holds";
    }
    Ok(detail)
}

fn models(run: &Run, models: &Models, whose: &str) -> Result<(), Doubt> {
    let used = run.models_used();
    if let Some(model) = used.iter().find(|model| !models.allows_model(model)) {
        return fail(format!("{whose} does not allow the model {model}"));
    }
    if used.is_empty() {
        return Ok(());
    }
    let prompts = &run.start().prompts;
    ensure(
        models.prompts.is_empty() || !prompts.is_empty(),
        format!("{whose} names prompts, and none is recorded"),
    )?;
    match prompts.iter().find(|(_, digest)| !models.allows_prompt(digest)) {
        Some((name, digest)) => fail(format!("{whose} does not allow the prompt {name} ({digest})")),
        None => Ok(()),
    }
}

fn patch(change: &ModelChange, rules: &Patch, whose: &str) -> Result<(), Doubt> {
    if let Some((path, reason)) = change.paths.iter().find_map(|path| Some((path, rules.protects(path)?))) {
        return fail(format!("the patch touches {path}, a protected path in {whose} ({reason})"));
    }
    let (files, max_files, max_bytes) = (change.paths.len(), rules.max_files, rules.max_bytes);
    ensure(files <= max_files, format!("the patch changes {files} files, and {whose} allows {max_files}"))?;
    let bytes = change.bytes;
    ensure(
        bytes <= max_bytes.bytes(),
        format!("the patch changes {bytes} bytes, and {whose} allows {max_bytes}"),
    )
}
