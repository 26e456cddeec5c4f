//! Running the project's formatters on a change.

use runner_analysis::guardrails::is_test_data;
use runner_analysis::project::Check;
use runner_record::{Failure, TreeId};
use runner_sandbox::Change;

use super::collect::ChangeCollector;
use super::sandboxes::Sandboxes;

/// Gives `tree` after the `formatters`, in the files that differ from `base` and no others. `None` when they
/// change none of those.
pub async fn run_formatters(
    sandboxes: &Sandboxes,
    base: &TreeId,
    tree: &TreeId,
    formatters: &[Check],
) -> Result<Option<TreeId>, Failure> {
    let context = &sandboxes.setup.context;
    let mut sandbox = sandboxes.open_for_check(tree, "format").await?;
    sandbox.mark().await?;
    for formatter in formatters {
        // A linter's `--fix` fails when anything is left over, and its edits are good all the same.
        if sandbox.run(context.command(&formatter.script, &formatter.env)).await?.timed_out {
            return Ok(None);
        }
    }
    let formatted = ChangeCollector::new(sandboxes, tree).await?.collect(&mut sandbox, &[]).await?.tree;
    sandbox.close().await;
    let touched = context.repo.differences(base, tree).await?;
    let mut changes = context.repo.changes(tree, &formatted).await?;
    changes.0.retain(|path, change| {
        // A fixture may be misformatted on purpose.
        *change != Change::Deleted
            && !is_test_data(&path.lossy())
            && touched.iter().any(|(touched, _)| touched == path)
    });
    Ok(Some(context.repo.tree_with(tree, &changes).await?).filter(|formatted| formatted != tree))
}
