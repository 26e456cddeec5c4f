//! The guardrails gate. It looks at all that the run has changed each time, so that what a person
//! accepted on one tree is put to them again on the next.

use runner_policy::Policy;
use runner_record::Failure;
use runner_record::event::{Claim, Finding, Gate, Job};

use runner_sandbox::RepoPath;

use super::Judged;
use crate::git::{Entry, Mode, Repo};
use crate::guardrails::{self, Author, FileEdit, Inspection};
use crate::pipeline::history::History;

pub async fn guard(
    repo: &Repo,
    history: &History,
    job: Job,
    claim: Option<&Claim>,
    policy: &Policy,
) -> Result<Judged, Failure> {
    let (origin, head) = (history.origin().tree.as_str(), history.head().tree.as_str());
    let differences = repo.differences(origin, head).await?;
    let changed: Vec<_> = differences.iter().map(|(path, _)| path).collect();
    let paths: Vec<_> = changed.iter().map(|path| path.as_bytes()).collect();
    let originals = repo.read_many(origin, &paths).await?;
    let test_files: Vec<_> =
        claim.iter().flat_map(|it| &it.test_files).map(|it| it.as_data().to_owned()).collect();

    let rounds = history.fix_stretches().into_iter().map(|(old, new)| (Author::FixRound, old, new));
    let mut findings = beyond_contents(&differences, &repo.entries(origin).await?, policy);
    for (author, old, new) in [(Author::First, origin, head)].into_iter().chain(rounds) {
        let olds = if old == origin { originals.clone() } else { repo.read_many(old, &paths).await? };
        let versions = originals.iter().cloned().zip(olds).zip(repo.read_many(new, &paths).await?);
        let edit = |(path, ((original, old), new))| FileEdit { path, original, old, new };
        let edits: Vec<_> = changed.iter().map(|path| path.lossy()).zip(versions).map(edit).collect();
        for finding in
            guardrails::check(&Inspection { edits: &edits, author, test_files: &test_files, policy })
        {
            // `gate` has no first implementation to make allowances for.
            if (finding.blocks() || job != Job::Gate) && !findings.contains(&finding) {
                findings.push(finding);
            }
        }
    }
    // A first implementation is only warned of what blocks a fix round.
    let blockers: Vec<_> = findings.iter().filter(|it| it.blocks()).cloned().collect();
    let blocks_too =
        |it: &Finding| blockers.iter().any(|other| (&other.file, &other.message) == (&it.file, &it.message));
    findings.retain(|it| it.blocks() || !blocks_too(it));
    Ok(Judged::new(Gate::Guardrails, head, findings))
}

/// What no look at a file's bytes can see. No sandbox can move a submodule, but a resumed bundle can.
fn beyond_contents(
    differences: &[(RepoPath, Option<Entry>)],
    origin: &[Entry],
    policy: &Policy,
) -> Vec<Finding> {
    let finding = |(path, new): &(RepoPath, Option<Entry>)| {
        let versions = [Entry::find(origin, path.as_bytes()), new.as_ref()];
        let what = match versions {
            _ if versions.iter().flatten().any(|entry| entry.mode == Mode::Submodule) => {
                "touches a submodule".into()
            }
            [Some(old), Some(new)] if old.id == new.id => {
                format!("alters the mode of a protected path: {}", policy.patch.protects(&path.lossy())?)
            }
            _ => return None,
        };
        Some(Finding::judgment(Gate::Guardrails, format!("The change {what}.")).at(path.lossy(), None))
    };
    differences.iter().filter_map(finding).collect()
}
