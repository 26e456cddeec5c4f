//! Running the project's own checks, in sandboxes where nothing else has run since set-up.

use std::collections::BTreeMap;

use runner_analysis::guardrails::is_test_data;
use runner_analysis::project::Check;
use runner_analysis::results::{self, Exit, PARSED_BYTES, Transcript};
use runner_policy::Stage;
use runner_record::event::{CheckEnd, CheckRun, Observation};
use runner_record::{Failure, TreeId, Untrusted};
use runner_sandbox::{Change, ChangeSet, Command, Sandbox};
use serde::{Deserialize, Serialize};

use super::{Side, Workspace};

/// How much of a check's output is kept to show.
const SHOWN_BYTES: usize = 64 << 10;
/// Where a step of GitHub Actions leaves variables for later steps.
const GITHUB_FILES: [&str; 4] = ["GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"];

/// One run of one check.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub run: CheckRun,
    pub output: Untrusted,
}

impl Seen {
    /// `None` for a result that was kept from an earlier run.
    pub fn observation(&self, check: &Check) -> Option<Observation> {
        Some(Observation {
            sandbox: self.run.sandbox?,
            tree: self.run.tree.clone(),
            command: Untrusted::new(&check.script),
            exit_code: self.run.exit_code,
            timed_out: self.run.end == CheckEnd::TimedOut,
            output: self.output.clone(),
        })
    }
}

impl Workspace {
    /// Runs a job's steps in order in one fresh sandbox, whichever of them fail. `sabotage` is applied first.
    pub(super) async fn run_job(
        &self,
        tree: &TreeId,
        steps: &[&Check],
        side: Side,
        sabotage: &ChangeSet,
    ) -> Result<Vec<Seen>, Failure> {
        let _core = self.cores.acquire().await;
        let mut sandbox = self.open_for_check(tree, "the project's checks").await?;
        sandbox.apply(sabotage).await?;
        let seen = self.run_in(&mut sandbox, tree, steps, side).await?;
        self.refusals.note(&mut sandbox, &seen).await?;
        sandbox.close().await;
        Ok(seen)
    }

    pub(super) async fn run_in(
        &self,
        sandbox: &mut Sandbox,
        tree: &TreeId,
        steps: &[&Check],
        side: Side,
    ) -> Result<Vec<Seen>, Failure> {
        let (mut all, mut exported, mut lacks) = (Vec::new(), BTreeMap::new(), None);
        for &check in steps {
            let mut env = self.plan.check_env.clone();
            if check.source.as_data().starts_with(".github/") {
                env.extend(GITHUB_FILES.map(|name| (name.to_owned(), format!("/tmp/{name}"))));
                env.insert("GITHUB_ACTIONS".to_owned(), "true".to_owned());
            }
            for (name, value) in exported.iter().chain(&check.env) {
                // Ours only make a runner report, so they go beside the project's own.
                let ours = env.remove(name).filter(|_| matches!(name.as_str(), "PYTEST_ADDOPTS" | "GOFLAGS"));
                env.insert(
                    name.clone(),
                    ours.map_or_else(|| value.clone(), |ours| format!("{value} {ours}")),
                );
            }
            // The head runs a step because the base could, so there a lack explains nothing.
            let lack = lacks.as_deref().or(check.lacks.as_deref()).filter(|_| side == Side::Base);
            let seen = self.run_check(sandbox, tree, check, &env, lack).await?;
            if matches!(seen.run.end, CheckEnd::CouldNotRun { .. }) && !check.is_linter && !check.is_runner {
                lacks.get_or_insert_with(|| format!("`{}`", check.shown.one_line(80).as_data()));
            }
            if check.script.contains("GITHUB_ENV") || check.script.contains("GITHUB_PATH") {
                exported = exported_variables(sandbox).await?;
            }
            all.push(seen);
        }
        Ok(all)
    }

    async fn run_check(
        &self,
        sandbox: &mut Sandbox,
        tree: &TreeId,
        check: &Check,
        env: &BTreeMap<String, String>,
        lacks: Option<&str>,
    ) -> Result<Seen, Failure> {
        // A report from the tree, the snapshot or an earlier step must not pass for this step's.
        self.with_reports(sandbox, "rm -f --").await?;
        let mut transcript = Transcript::default();
        let command = self.command(&check.script, env).keep_output(SHOWN_BYTES).output_logged_if_it_fails();
        let finished = sandbox.run_watched(command, |bytes| transcript.push(bytes)).await?;
        let (output, mut cut) = transcript.finish();

        let (mut reports, mut room) = (Vec::new(), PARSED_BYTES);
        let paths = self.with_reports(sandbox, r"printf '%s\0'").await?;
        for path in paths.as_data().split('\0').filter(|path| !path.is_empty()) {
            match sandbox.read_file(path, room as u64).await? {
                Ok(bytes) => {
                    room = room.saturating_sub(bytes.len());
                    reports.push(Untrusted::from_bytes(&bytes));
                }
                Err(_) => cut = true,
            }
        }
        let (code, timed_out, refusals) = (finished.exit_code, finished.timed_out, &finished.refusals);
        let exit = Exit {
            sandbox: sandbox.id(),
            tree: tree.clone(),
            code,
            timed_out,
            refusals,
            output,
            reports,
            cut,
            lacks,
        };
        Ok(Seen { run: results::check_run(check, &exit), output: finished.output })
    }

    /// A script with variables of its own, which rank below the operator's.
    pub(super) fn command(&self, script: &str, env: &BTreeMap<String, String>) -> Command {
        let operators = &self.launcher.settings().env;
        let own = env.iter().filter(|(name, _)| !operators.contains_key(*name));
        own.fold(Command::shell(script), |command, (name, value)| command.env(name, value))
    }

    /// Runs what the tests need built, and tells of the first step that fails.
    pub async fn build(&self, sandbox: &mut Sandbox, tree: &TreeId) -> Result<Option<Observation>, Failure> {
        let mut failure = None;
        for check in &self.plan.build {
            let finished =
                sandbox.run(self.command(&check.script, &check.env).output_logged_if_it_fails()).await?;
            failure = failure
                .or((finished.exit_code != 0).then(|| observe(sandbox, tree, &check.script, &finished)));
        }
        Ok(failure)
    }

    /// `tree` after the `formatters`, in the files that differ from `base` and no others. `None` when they
    /// change none of those.
    pub async fn format(
        &self,
        base: &TreeId,
        tree: &TreeId,
        formatters: &[Check],
    ) -> Result<Option<TreeId>, Failure> {
        let mut sandbox = self.open_for_check(tree, "format").await?;
        sandbox.mark().await?;
        for formatter in formatters {
            // A linter's `--fix` fails when anything is left over, and its edits are good all the same.
            if sandbox.run(self.command(&formatter.script, &formatter.env)).await?.timed_out {
                return Ok(None);
            }
        }
        let formatted = self.collect(&mut sandbox, tree, &[] as &[&str]).await?.tree;
        sandbox.close().await;
        let touched = self.repo.differences(base, tree).await?;
        let mut changes = self.repo.changes(tree, &formatted).await?;
        changes.0.retain(|path, change| {
            // A fixture may be misformatted on purpose.
            *change != Change::Deleted
                && !is_test_data(&path.lossy())
                && touched.iter().any(|(touched, _)| touched == path)
        });
        Ok(Some(self.repo.tree_with(tree, &changes).await?).filter(|formatted| formatted != tree))
    }

    /// As CI would have it: with `tree` committed, since checks ask git which files exist and whether any changed.
    pub async fn open_for_check(&self, tree: &TreeId, purpose: &str) -> Result<Sandbox, Failure> {
        let mut sandbox = self.open_bare(tree, Stage::Check, purpose).await?;
        let committed = self.repo.resolve(&self.start.commit).await?.tree;
        let changed = self.repo.differences(&committed, tree).await?;
        let prepared = self.prepared_for(tree).await?;
        let paths = changed
            .iter()
            .map(|(path, _)| path.as_bytes())
            .chain(prepared.residue.rewritten.iter().map(Vec::as_slice));
        let list: Vec<u8> = paths.flat_map(|path| path.iter().copied().chain([0])).collect();
        if !list.is_empty() && sandbox.write_file("/tmp/changed", &list).await?.is_ok() {
            let commit =
                "git -c user.name=runner -c user.email=runner@localhost commit-tree -p HEAD -m Change";
            let script = format!(
                "git update-index --add --remove --replace -z --stdin </tmp/changed && \
                 git update-ref HEAD \"$({commit} \"$(git write-tree)\")\"; rm /tmp/changed"
            );
            sandbox.run_unlogged(&Command::shell(script)).await?;
        }
        self.start_services(&mut sandbox).await?;
        Ok(sandbox)
    }

    /// Runs `program` on the paths of the JUnit reports, and gives its output.
    async fn with_reports(&self, sandbox: &mut Sandbox, program: &str) -> Result<Untrusted, Failure> {
        let script = format!("shopt -s globstar nullglob; {program} '' {}", self.plan.reports.join(" "));
        Ok(sandbox.run_unlogged(&Command::shell(script).keep_output(1 << 20)).await?.output)
    }
}

/// What a job's steps have written to GitHub's files so far.
async fn exported_variables(sandbox: &mut Sandbox) -> Result<BTreeMap<String, String>, Failure> {
    let script =
        r#"exec 2>&-; cat /tmp/GITHUB_ENV; printf '\nPATH=%s\n' "$(tac /tmp/GITHUB_PATH | tr '\n' :)$PATH""#;
    let output = sandbox.run_unlogged(&Command::shell(script).keep_output(SHOWN_BYTES)).await?.output;
    let pairs = output.as_data().lines().filter_map(|line| line.split_once('='));
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    Ok(pairs
        .filter(|(name, value)| is_name(name) && !value.contains('\0'))
        .map(|(name, value)| (name.into(), value.into()))
        .collect())
}

pub(super) fn observe(
    sandbox: &Sandbox,
    tree: &TreeId,
    script: &str,
    finished: &runner_sandbox::Finished,
) -> Observation {
    Observation {
        sandbox: sandbox.id(),
        tree: tree.clone(),
        command: Untrusted::new(script),
        exit_code: finished.exit_code,
        timed_out: finished.timed_out,
        output: finished.output.clipped(SHOWN_BYTES),
    }
}
