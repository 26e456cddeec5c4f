//! Whether set-up has left a project's tests in working order.

use std::collections::BTreeMap;

use runner_analysis::verdict::passes_a_test;
use runner_record::event::{CheckEnd, TestStatus};
use runner_record::{Failure, TreeId};

use super::{Seen, Side, Step, Survey, Workspace};

/// One failure alone is as likely the reported bug as a fault of set-up.
const MIN_FAILURES: u64 = 2;

/// A project's tests that do not load or mostly fail, by the step that shows it.
pub struct Trouble {
    pub step: Step,
    pub seen: Seen,
    pub none_ran: bool,
}

impl Seen {
    /// A command that counts no tests is one.
    pub(super) fn passed(&self) -> u64 {
        self.run.tests.as_ref().map_or(u64::from(passes_a_test(&self.run)), |tests| tests.passed.into())
    }

    /// With the files that do not load.
    fn failed(&self) -> u64 {
        let Some(tests) = &self.run.tests else { return 0 };
        let not_loaded = tests.cases.values().flatten().filter(|status| **status == TestStatus::NotLoaded);
        u64::from(tests.failed) + not_loaded.count() as u64
    }

    pub(super) fn ran_a_test(&self) -> bool {
        self.passed() > 0 || self.run.tests.as_ref().is_some_and(|tests| tests.failed > 0)
    }
}

impl Workspace {
    /// Runs the tests of `tree`, and judges each project's apart. The results are kept for the gates.
    pub async fn trouble(&self, tree: &TreeId, side: Side) -> Result<Option<Trouble>, Failure> {
        let mut jobs: Vec<_> = self.plan.jobs.iter().filter(|job| job.has_tests()).collect();
        if jobs.iter().any(|job| job.paths.is_broad()) {
            jobs.retain(|job| job.paths.is_broad());
        }
        let surveys = self.survey_all(tree, &jobs, side).await?;
        let mut projects = BTreeMap::<_, Vec<_>>::new();
        for (step, seen) in surveys.iter().flat_map(Survey::tests) {
            let owner = self.plan.parts.owner_of(&step.check).map(|project| &project.dir);
            projects.entry(owner).or_default().push((step, seen));
        }
        Ok(projects.values().find_map(|tests| {
            let sum = |count: fn(&Seen) -> u64| tests.iter().map(|(_, seen)| count(seen)).sum::<u64>();
            // No install makes a slow suite fit its time.
            let none_ran =
                !tests.iter().any(|(_, seen)| seen.ran_a_test() || seen.run.end == CheckEnd::TimedOut);
            let mostly_fail = sum(Seen::failed) >= MIN_FAILURES.max(sum(Seen::passed) + 1);
            let (step, seen) = tests.iter().rev().max_by_key(|(_, seen)| seen.failed())?;
            (none_ran || mostly_fail).then(|| Trouble {
                step: (*step).clone(),
                seen: (*seen).clone(),
                none_ran,
            })
        }))
    }
}
