//! The one comment that says where a pull request stands. Its description is never edited, since a
//! person may have made it their own.

use runner_record::Failure;
use runner_remote::github::MAX_BODY_CHARS;

use super::{CiVerdict, Watch};
use crate::publish::{body, markdown};

const MARKER: &str = "<!-- runner:status -->";

pub(super) async fn update(watch: &Watch<'_>, verdict: Option<&CiVerdict>) -> Result<(), Failure> {
    let Watch { github, candidate, pull, .. } = watch;
    let is_described = pull.body.as_data().contains(candidate.commit.as_str());
    if is_described && verdict.is_none() {
        return Ok(());
    }
    let heading = format!("{MARKER}\n**Status of commit {}**", candidate.commit);
    let mut blocks = vec![heading.clone()];
    blocks.extend(verdict.map(|verdict| verdict.detail.for_markdown()));
    if !is_described {
        blocks.extend([format!("> {}", body::disclosure(candidate)), body::evidence(&candidate.run)]);
    }
    let text = markdown::fit(&blocks.join("\n\n"), MAX_BODY_CHARS);

    let (repo, viewer) = (&candidate.upstream.name, &candidate.access.viewer);
    let comments = github.comments(repo, pull.number).await?;
    // Anyone can write the marker, so the author counts too.
    let is_ours = |login: &str| {
        viewer.is(login) || (viewer.login.is_none() && (!viewer.is_app || login.ends_with("[bot]")))
    };
    match comments
        .iter()
        .find(|comment| comment.body.as_data().starts_with(MARKER) && is_ours(comment.user.login.as_data()))
    {
        Some(old) if old.body.as_data() == text => Ok(()),
        // With no news of CI, an earlier word on this commit is the fuller one.
        Some(old) if verdict.is_none() && old.body.as_data().starts_with(&heading) => Ok(()),
        Some(old) => github.edit_comment(repo, old.id, &text).await,
        None => github.add_comment(repo, pull.number, &text).await,
    }
}
