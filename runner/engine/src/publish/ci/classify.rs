//! What a check's name and state tell, before any log is read.

use regex::regex;
use runner_remote::github::{CheckState, CiCheck};

pub(super) fn is_red(check: &CiCheck) -> bool {
    matches!(check.state, CheckState::Failed | CheckState::Interrupted)
}

/// A check that is red or pending until somebody signs or authorizes, which no commit can change.
pub(super) fn needs_a_person(check: &CiCheck) -> bool {
    let by_name = regex!(r"(?i)(?-u:\b)(dco|cla|easycla)(?-u:\b)|^tide$").is_match(check.name.as_data());
    let by_summary = check.job.is_none()
        && regex!(r"(?i)^(authorization required|(awaiting|waiting for|needs|requires) .{0,30}approv)|must be a member")
            .is_match(check.summary.as_data());
    (is_red(check) || check.state == CheckState::Pending) && (by_name || by_summary)
}

/// Many workflows have a job called `test`.
pub(super) fn is_same_check(one: &CiCheck, other: &CiCheck) -> bool {
    one.name == other.name && one.run.zip(other.run).is_none_or(|(one, other)| one.workflow == other.workflow)
}

/// Whether CI itself has begun. Another app, such as a CLA bot, can be green before Actions has queued anything.
pub(super) fn shows_ci_started(check: &CiCheck) -> bool {
    check.run.is_some() || check.job.is_some() || is_red(check)
}

/// Red only because another job of its run is: cancelled by fail-fast, or summing up the others.
pub(super) fn is_knock_on_failure(check: &CiCheck, checks: &[CiCheck]) -> bool {
    let sums_up = |check: &CiCheck| {
        regex!(r"(?i)^(alls?|ci|tests?|checks?)(?-u:\b).*(?-u:\b)(green|pass(ed)?|success(ful)?|succeeded|ok)$|^(conclusion|results?|summary)$")
            .is_match(check.name.as_data())
    };
    let mut causes = checks
        .iter()
        .filter(|other| other.run.is_some() && other.run == check.run && is_red(other) && !sums_up(other));
    match check.state {
        CheckState::Interrupted => causes.any(|other| other.state == CheckState::Failed),
        _ => sums_up(check) && causes.next().is_some(),
    }
}

#[cfg(test)]
mod tests {
    use CheckState::{Failed, Interrupted, Passed};
    use runner_remote::github::WorkflowAttempt;

    use super::*;

    fn job(name: &str, state: CheckState, run: u64) -> CiCheck {
        let run = Some(WorkflowAttempt { id: run, attempt: 1, workflow: run });
        CiCheck { name: runner_record::Untrusted::new(name), state, run, ..CiCheck::default() }
    }

    #[test]
    fn only_the_job_that_set_the_others_off_is_judged() {
        let checks = [
            job("test (linux)", Failed, 1),
            job("test (mac)", Interrupted, 1),
            job("all-green", Failed, 1),
            job("docs", Interrupted, 2),
            job("conclusion", Failed, 2),
            job("check", Failed, 1),
            job("summary", Failed, 3),
        ];
        let judged = checks
            .iter()
            .filter(|check| !is_knock_on_failure(check, &checks))
            .map(|check| check.name.as_data());
        assert_eq!(judged.collect::<Vec<_>>(), ["test (linux)", "docs", "check", "summary"]);
    }

    #[test]
    fn another_apps_pass_is_no_start() {
        let app = CiCheck { state: Passed, check_run: Some(1), ..CiCheck::default() };
        assert!(!shows_ci_started(&app) && shows_ci_started(&job("test", Passed, 1)));
    }
}
