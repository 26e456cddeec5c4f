//! Checking a case itself, with no model: its grader must fail on the base and pass on its own patch.

use futures_util::{Stream, StreamExt, stream};
use runner_engine::settings::Settings;
use runner_record::{Failure, ReasonCode, Untrusted};

use crate::grade::Grader;
use crate::origin::Origins;
use crate::{Expect, Listed};

/// Calls `tell` for each case, in order, with what was shown or what is wrong.
pub async fn validate(
    cases: &[Listed],
    settings: &Settings,
    jobs: usize,
    mut tell: impl FnMut(&Listed, Result<&'static str, Untrusted>),
) -> Result<(), Failure> {
    let made = runner_sandbox::Scratch::new(&settings.sandbox.scratch_root)?;
    let origins = Origins::new(settings, made.path().to_owned(), jobs);
    let mut verdicts = verdicts(cases, settings, &origins, jobs);
    while let Some((case, verdict)) = verdicts.next().await {
        tell(case, verdict.map_err(|failure| failure.message));
    }
    Ok(())
}

fn verdicts<'a>(
    cases: &'a [Listed],
    settings: &'a Settings,
    origins: &'a Origins,
    jobs: usize,
) -> impl Stream<Item = (&'a Listed, Result<&'static str, Failure>)> {
    let verdict = move |case| Box::pin(async move { (case, one(case, settings, origins).await) });
    stream::iter(cases).map(verdict).buffered(jobs.max(1))
}

async fn one(listed: &Listed, settings: &Settings, origins: &Origins<'_>) -> Result<&'static str, Failure> {
    let unsound = |why: &str| Failure::input(ReasonCode::BadCase, why);
    let case = listed.case.as_ref().map_err(|why| unsound(why.as_data()))?;
    let repo = origins.take(&case.code).await?;
    let checking = async {
        if case.expect != Expect::Fix {
            return Ok("it is graded by the run's outcome");
        }
        if !case.is_gradable() {
            return Err(unsound("it has neither `check` nor FAIL_TO_PASS"));
        }
        let grader = Grader::open(case, &repo, &case.settings(settings)).await?;
        if grader.grade(b"").await?.passed {
            return Err(unsound("it passes with no patch at all"));
        }
        let Some(patch) = &case.hidden.patch else {
            return Ok("it fails on the base, and has no `patch` to try");
        };
        match grader.grade(patch.as_bytes()).await? {
            marked if marked.passed => Ok("it fails on the base, and passes with its `patch`"),
            marked => Err(unsound(&format!(
                "it fails with its own `patch`: {}\n{}",
                marked.detail,
                marked.output.as_data()
            ))),
        }
    };
    let verdict = checking.await;
    origins.give_back(&case.code, repo);
    verdict
}
