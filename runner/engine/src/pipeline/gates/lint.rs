//! The lint gate: the project's own linter finds nothing that it did not find on the base.

use runner_record::Failure;
use runner_record::event::{Finding, Gate};
use runner_record::run::words::count;

use super::{Checks, Judged};
use runner_analysis::results::{Diagnostic, compare_lint};

const MAX_FINDINGS: usize = 50;

impl Checks {
    pub async fn lint(&self, tree: &str) -> Result<Judged, Failure> {
        let head = self.workspace.run_lint(tree).await?;
        let Some(failed) = head.as_ref().filter(|head| head.exit_code != 0) else {
            return Ok(Judged::new(Gate::Lint, tree, Vec::new()).observed(None, head.as_ref()));
        };
        let base =
            self.base_lint.get_or_try_init(|| self.workspace.run_lint(&self.base_tree)).await?.as_ref();
        let comparison = base.map(|base| compare_lint(base, failed)).unwrap_or_default();

        let mut findings: Vec<_> = comparison.new.iter().take(MAX_FINDINGS).map(finding).collect();
        let explained = !(comparison.new.is_empty() && comparison.preexisting.is_empty());
        if base.is_some_and(|base| base.exit_code == 0) && findings.is_empty() {
            findings
                .push(Finding::mechanical(Gate::Lint, "lint fails with the change, and passes without it"));
        } else if comparison.indistinguishable || !explained {
            let message = "lint fails with the change and without it, and the failures cannot be told apart";
            findings.push(Finding::judgment(Gate::Lint, message));
        } else if !comparison.preexisting.is_empty() {
            let message = format!("the base has {} too", count(comparison.preexisting.len(), "lint problem"));
            findings.push(self.preexisting(Gate::Lint, message, &findings));
        }
        let mut judged = Judged::new(Gate::Lint, tree, findings).observed(base, Some(failed));
        judged.problems = Some(comparison.new.len()).filter(|&problems| problems > 0);
        Ok(judged)
    }
}

fn finding(diagnostic: &Diagnostic) -> Finding {
    let Diagnostic { file, line, message } = diagnostic.clone();
    Finding { file, line, ..Finding::mechanical(Gate::Lint, message.as_data()) }
}
