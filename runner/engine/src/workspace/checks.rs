//! The project's own commands, each in a sandbox where nothing else has run since set-up.

use runner_policy::Stage;
use runner_record::event::Observation;
use runner_record::{Failure, Untrusted};
use runner_sandbox::{Change, ChangeSet, Command, Finished, Sandbox};

use super::Workspace;
use runner_analysis::guardrails::is_test_data;
use runner_analysis::project::Chosen;
use runner_analysis::results::{self, PARSED_BYTES, TestResults};

/// How much output the log keeps. A linter's is compared from there, so it needs more.
const LOGGED_BYTES: usize = 64 << 10;
const LOGGED_LINT_BYTES: usize = 256 << 10;

#[derive(Debug, Clone)]
pub struct TestRun {
    /// The test command, or the build command if that failed.
    pub observation: Observation,
    pub results: TestResults,
}

impl Workspace {
    /// `None` when the project has no test command.
    pub async fn run_tests(&self, tree: &str) -> Result<Option<TestRun>, Failure> {
        let Some(test) = &self.plan.test else { return Ok(None) };
        if let Some(run) = self.first_test_run.lock().await.take_if(|run| run.observation.tree == tree) {
            return Ok(Some(run));
        }
        let mut sandbox = self.open_for_check(tree, "tests").await?;
        let run = match self.build(&mut sandbox, tree).await? {
            Some(observation) => TestRun {
                results: results::parse(&observation.output, &[], observation.exit_code),
                observation,
            },
            None => self.test(&mut sandbox, tree, test).await?,
        };
        sandbox.close().await;
        Ok(Some(run))
    }

    /// The test command after `sabotage`, with no build, whose failure would stand in for the command's own.
    pub(super) async fn run_control(
        &self,
        tree: &str,
        sabotage: &ChangeSet,
    ) -> Result<Option<TestRun>, Failure> {
        let Some(test) = &self.plan.test else { return Ok(None) };
        let mut sandbox = self.open_for_check(tree, "a control, which must fail").await?;
        sandbox.apply(sabotage).await?;
        let run = self.test(&mut sandbox, tree, test).await?;
        sandbox.close().await;
        Ok(Some(run))
    }

    /// Runs the project's build command, if it has one, and tells of a failure.
    pub async fn build(&self, sandbox: &mut Sandbox, tree: &str) -> Result<Option<Observation>, Failure> {
        let Some(build) = &self.plan.build else { return Ok(None) };
        let finished = sandbox.run(Command::shell(build.command.as_data())).await?;
        Ok((finished.exit_code != 0).then(|| observe(sandbox, tree, build, &finished)))
    }

    /// `None` when the project has no linter.
    pub async fn run_lint(&self, tree: &str) -> Result<Option<Observation>, Failure> {
        let Some(lint) = &self.plan.lint else { return Ok(None) };
        let mut sandbox = self.open_for_check(tree, "lint").await?;
        let command = Command::shell(lint.command.as_data()).keep_output(LOGGED_LINT_BYTES);
        let finished = sandbox.run(command.output_logged_elsewhere()).await?;
        let observation =
            Observation { output: finished.output.clone(), ..observe(&sandbox, tree, lint, &finished) };
        sandbox.close().await;
        Ok(Some(observation))
    }

    /// `tree` after the project's formatter, in the files that differ from `base` and no others. `None` when
    /// there is no formatter or it changes none of them.
    pub async fn format(&self, base: &str, tree: &str) -> Result<Option<String>, Failure> {
        let Some(format) = &self.plan.format else { return Ok(None) };
        let mut sandbox = self.open(tree, Stage::Check, "format").await?;
        // A linter's `--fix` fails when anything is left over, and its edits are good all the same.
        if sandbox.run(Command::shell(format.command.as_data())).await?.timed_out {
            return Ok(None);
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

    async fn open_for_check(&self, tree: &str, purpose: &str) -> Result<Sandbox, Failure> {
        let mut sandbox = self.open_bare(tree, Stage::Check, purpose).await?;
        self.start_services(&mut sandbox).await?;
        Ok(sandbox)
    }

    async fn test(&self, sandbox: &mut Sandbox, tree: &str, test: &Chosen) -> Result<TestRun, Failure> {
        // A report that is in the tree or the snapshot must not pass for this run's. /tmp starts empty.
        if self.plan.reports.iter().any(|pattern| !pattern.starts_with("/tmp/")) {
            self.with_reports(sandbox, "rm -f --").await?;
        }
        let operators = &self.launcher.settings().env;
        let env = self.plan.test_env.iter().filter(|(name, _)| !operators.contains_key(*name));
        let command = env
            .fold(Command::shell(test.command.as_data()), |command, (name, value)| command.env(name, value));
        let finished = sandbox.run(command.keep_output(PARSED_BYTES).output_logged_elsewhere()).await?;

        let (mut reports, mut room) = (Vec::new(), PARSED_BYTES);
        for path in self
            .with_reports(sandbox, r"printf '%s\0'")
            .await?
            .as_data()
            .split('\0')
            .filter(|path| !path.is_empty())
        {
            if let Ok(bytes) = sandbox.read_file(path, room as u64).await? {
                room = room.saturating_sub(bytes.len());
                reports.push(Untrusted::from_bytes(&bytes));
            }
        }
        let results = results::parse(&finished.output, &reports, finished.exit_code);
        Ok(TestRun { observation: observe(sandbox, tree, test, &finished), results })
    }

    /// Runs `program` on the paths of the JUnit reports, and gives its output.
    async fn with_reports(&self, sandbox: &mut Sandbox, program: &str) -> Result<Untrusted, Failure> {
        if self.plan.reports.is_empty() {
            return Ok(Untrusted::default());
        }
        let script = format!("shopt -s globstar nullglob; {program} '' {}", self.plan.reports.join(" "));
        Ok(sandbox.run_unlogged(&Command::shell(script).keep_output(1 << 20)).await?.output)
    }
}

pub(super) fn observe(sandbox: &Sandbox, tree: &str, chosen: &Chosen, finished: &Finished) -> Observation {
    Observation {
        sandbox: sandbox.id(),
        tree: tree.to_owned(),
        command: chosen.command.clone(),
        exit_code: finished.exit_code,
        timed_out: finished.timed_out,
        output: finished.output.clipped(LOGGED_BYTES),
    }
}
