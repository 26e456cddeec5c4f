use super::*;

/// The base's checks run in a task of their own.
#[allow(dead_code, reason = "it only has to compile")]
fn checks_can_be_spawned(workspace: Arc<Workspace>) {
    tokio::spawn(async move {
        (workspace.run_tests("").await, workspace.run_lint("").await, workspace.format("", "").await)
    });
}
