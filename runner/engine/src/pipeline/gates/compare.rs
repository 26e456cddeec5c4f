//! Gathering the evidence on a tree: each job's runs there beside its runs on the base.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use runner_analysis::project::{Check, Job};
use runner_analysis::verdict::{self, Judgment, Verdict};
use runner_record::event::{CheckEnd, CheckEvidence, CheckRun, CommandKind, Gate};
use runner_record::{Failure, TreeId, Untrusted};

use super::Checks;
use super::edits::Edits;
use crate::workspace::{CheckResult, JobCheck, JobRun, Side, SplitJob};

/// An old failure must repeat, and a new one is run again beside the base. Each row is a number of runs, and
/// how long the repeats may have taken for them still to be made.
const OLD_FAILURE: [(usize, Duration); 2] = [(2, Duration::MAX), (10, Duration::from_secs(8))];
const NEW_FAILURE: [(usize, Duration); 2] = [(2, Duration::MAX), (6, Duration::from_secs(10))];
const UNSTEADY_FAILURE: [(usize, Duration); 2] = [(4, Duration::MAX), (24, Duration::from_secs(180))];

/// One check, on both trees.
pub(super) struct Compared {
    pub check: Check,
    pub evidence: CheckEvidence,
    pub judgment: Judgment,
    /// On each tree, the first run that failed, or else the first.
    pub before: Option<CheckResult>,
    pub after: Option<CheckResult>,
}

pub(super) struct Comparison {
    pub checks: Vec<Compared>,
    pub not_triggered: Vec<Untrusted>,
    /// Those of them that belong to projects which the change does not reach.
    pub unreached: Vec<Check>,
    /// The chosen commands that the base does not have.
    pub added: Vec<Untrusted>,
    pub edits: Edits,
}

impl Compared {
    fn new(step: &JobCheck, base: Vec<&CheckResult>, head: Vec<&CheckResult>) -> Self {
        let telling = |all: &[&CheckResult]| {
            all.iter().find(|seen| seen.run.end != CheckEnd::Passed).or(all.first()).copied().cloned()
        };
        let (check, evidence) = (step.check.clone(), step.evidence(&base, &head));
        Self {
            judgment: verdict::judge(&evidence),
            check,
            evidence,
            before: telling(&base),
            after: telling(&head),
        }
    }

    pub fn is_worse(&self) -> bool {
        matches!(self.judgment.verdict, Verdict::Worse(_))
    }

    /// Whether its runs on one tree disagree.
    fn is_unsteady(&self) -> bool {
        let outline = |run: &CheckRun| {
            (run.end == CheckEnd::Passed, run.tests.as_ref().map(|tests| tests.cases.clone()))
        };
        [&self.evidence.base, &self.evidence.head]
            .iter()
            .any(|runs| runs.iter().any(|run| outline(run) != outline(&runs[0])))
    }
}

impl Checks {
    /// Runs the base's checks ahead of need. A failure here is met again when they are asked for.
    pub async fn warm_up(&self) {
        let jobs: Vec<_> = self.jobs().filter(|job| job.paths.is_broad()).collect();
        let _ = self.baselines(&jobs, &[]).await;
    }

    fn jobs(&self) -> impl Iterator<Item = &Job> {
        let is_wanted = |check: &Check| !self.skipped.contains(&check.kind.gate());
        self.workspace.plan().jobs.iter().filter(move |job| job.leaves().chain(&job.steps).any(is_wanted))
    }

    async fn baselines(&self, jobs: &[&Job], idle: &[String]) -> Result<Vec<SplitJob>, Failure> {
        let surveys = match self.skipped.contains(&Gate::Test) {
            true => {
                try_join_all(
                    jobs.iter().map(|job| self.workspace.checks().run_job(&self.base_tree, job, Side::Base)),
                )
                .await?
            }
            false => self.workspace.checks().run_jobs(&self.base_tree, jobs, idle, Side::Base).await?,
        };
        try_join_all(surveys.iter().map(|survey| self.base_runs(&survey.steps))).await?;
        Ok(surveys)
    }

    /// With repeats where tests fail, since only a failure that repeats is an old one.
    async fn base_runs(&self, steps: &[JobCheck]) -> Result<Vec<JobRun>, Failure> {
        let names_a_failure = |seen: &CheckResult| {
            let mut statuses = seen.run.tests.iter().flat_map(|tests| tests.cases.values().flatten());
            statuses.any(|status| status.is_failure())
        };
        let mut runs = self.workspace.checks().runs(&self.base_tree, steps, Side::Base, 1).await?;
        let (started, is_first_look) = (Instant::now(), runs.len() == 1);
        while is_first_look
            && runs[0].iter().flatten().any(names_a_failure)
            && allows(&OLD_FAILURE, runs.len(), started)
        {
            runs = self.workspace.checks().runs(&self.base_tree, steps, Side::Base, runs.len() + 1).await?;
        }
        Ok(runs)
    }

    pub(super) async fn compare(&self, tree: &TreeId, edits: Edits) -> Result<Comparison, Failure> {
        let idle = self.idle(tree).await?;
        let is_idle = |job: &Job| self.workspace.plan().parts.is_within(job, &idle);
        let (jobs, others): (Vec<_>, Vec<_>) =
            self.jobs().partition(|job| job.paths.is_triggered_by(&edits.paths) && !is_idle(job));
        // Most jobs need no splitting, so the head need not wait to hear that from the base.
        let ahead = try_join_all(jobs.iter().map(async |job| {
            self.workspace.checks().runs(tree, &JobCheck::all_of(job), Side::Head, 1).await
        }));
        let comparing = async {
            let surveys = self.baselines(&jobs, &idle).await?;
            let mut all =
                try_join_all(surveys.iter().map(|survey| self.compare_job(survey, tree, &edits))).await?;
            all.push(Box::pin(self.compare_nearest(&surveys, tree, &edits)).await?);
            Ok::<_, Failure>(all)
        };
        let mut checks = self.compare_setup(tree).await?;
        let (mut comparing, mut ahead) = (Box::pin(comparing), Box::pin(ahead));
        let compared = tokio::select! {
            biased;
            compared = &mut comparing => compared?,
            ran = &mut ahead => ran.and(comparing.await)?,
        };
        drop(ahead);
        checks.extend(compared.into_iter().flatten());
        // Under `gate` the plan is the author's, who may have added checks or dropped some.
        let names =
            |jobs: &[Job]| jobs.iter().flat_map(|job| &job.steps).map(Check::name).collect::<Vec<_>>();
        let (chosen, mut added) = (names(&self.workspace.plan().jobs), Vec::new());
        if let Some(old_jobs) = self.workspace.setup().jobs_of(&self.base_tree).await? {
            added = chosen.iter().filter(|name| !names(&old_jobs).contains(name)).cloned().collect();
            for job in old_jobs.iter().filter(|job| job.paths.is_triggered_by(&edits.paths)) {
                let is_dropped = |name: &Untrusted| !chosen.contains(name);
                if job
                    .steps
                    .iter()
                    .any(|step| is_dropped(&step.name()) && !self.skipped.contains(&step.kind.gate()))
                {
                    let survey = self.workspace.checks().run_job(&self.base_tree, job, Side::Base).await?;
                    let old_version = self.compare_old_version(&survey, tree, &edits).await?;
                    checks.extend(old_version.into_iter().filter(|one| is_dropped(&one.evidence.origin)));
                }
            }
        }
        let not_triggered = others.iter().flat_map(|job| &job.steps).map(Check::name).collect();
        let unreached = others.iter().filter(|job| is_idle(job)).flat_map(|job| job.steps.clone()).collect();
        Ok(Comparison { checks, not_triggered, unreached, added, edits: edits.clone() })
    }

    /// Set-up is a check too, where the two trees do not share one.
    pub(super) async fn compare_setup(&self, tree: &TreeId) -> Result<Vec<Compared>, Failure> {
        let (base, head) = (
            self.workspace.setup().state_at(&self.base_tree).await?,
            self.workspace.setup().state_at(tree).await?,
        );
        // A changed manifest may call for another command. That is held to the one that it replaces.
        let replaced: Vec<_> =
            base.steps.iter().filter(|(old, _)| head.steps.iter().all(|(new, _)| new != old)).collect();
        let pair = |(script, after): &(String, CheckResult)| {
            let before = base.steps.iter().find(|(old, _)| old == script).map(|(_, before)| before.clone());
            let passed = |seen: &CheckResult| seen.run.end == CheckEnd::Passed;
            let before = before.or_else(|| {
                let run = CheckRun {
                    sandbox: None,
                    tree: self.base_tree.clone(),
                    exit_code: 0,
                    end: CheckEnd::Passed,
                    diagnostics: Vec::new(),
                    ..after.run.clone()
                };
                replaced
                    .iter()
                    .all(|(_, old)| passed(old))
                    .then(|| CheckResult { run, output: Untrusted::default() })
            })?;
            let check = Check::plain(CommandKind::Setup, script, "set-up");
            let step = JobCheck { origin: check.name(), check, is_skipped: false };
            (passed(&before) && !passed(after)).then(|| Compared::new(&step, vec![&before], vec![after]))
        };
        Ok(head.steps.iter().filter_map(pair).collect())
    }

    pub(super) async fn compare_job(
        &self,
        survey: &SplitJob,
        tree: &TreeId,
        edits: &Edits,
    ) -> Result<Vec<Compared>, Failure> {
        let names_tests = |origin: &Untrusted| {
            survey.tests().any(|(step, seen)| step.origin == *origin && seen.run.tests.is_some())
        };
        let is_altered = |check: &&Check| edits.alter(check, names_tests(&check.name()));
        let altered: Vec<_> = survey.job.steps.iter().filter(is_altered).map(Check::name).collect();
        let of_altered = |one: &Compared| altered.contains(&one.evidence.origin);

        let mut compared = Vec::new();
        if altered.len() < survey.job.steps.len() {
            compared.extend(
                self.compare_steps(&survey.steps, tree, edits)
                    .await?
                    .into_iter()
                    .filter(|one| !of_altered(one)),
            );
        }
        if altered.is_empty() {
            return Ok(compared);
        }
        // The parts were cut from the base's scripts, so the head's own version can only run whole.
        compared.extend(
            self.compare_steps(&JobCheck::all_of(&survey.job), tree, edits)
                .await?
                .into_iter()
                .filter(of_altered),
        );
        if compared.iter().any(Compared::is_worse) {
            return Ok(compared);
        }
        compared.extend(self.compare_old_version(survey, tree, edits).await?.into_iter().filter(of_altered));
        Ok(compared)
    }

    /// A change cannot weaken its own judge, so the base's version of a job must pass as well.
    async fn compare_old_version(
        &self,
        survey: &SplitJob,
        tree: &TreeId,
        edits: &Edits,
    ) -> Result<Vec<Compared>, Failure> {
        let mut old_version = self
            .compare_steps(
                &survey.steps,
                &edits.with_base_scripts(self, tree, &survey.job, false).await?,
                edits,
            )
            .await?;
        if old_version.iter().any(|one| one.is_worse() && one.evidence.kind == CommandKind::Test) {
            // The new tests may need the new settings, and the old ones do not.
            let with_old_tests = self
                .compare_steps(
                    &survey.steps,
                    &edits.with_base_scripts(self, tree, &survey.job, true).await?,
                    edits,
                )
                .await?;
            for (first, second) in old_version.iter_mut().zip(with_old_tests) {
                if first.is_worse() && first.evidence.kind == CommandKind::Test {
                    *first = second;
                }
            }
        }
        old_version.iter_mut().for_each(|one| one.evidence.base_version = true);
        Ok(old_version)
    }

    /// Runs `steps` on `tree`, and both trees again while a failure there may be chance.
    async fn compare_steps(
        &self,
        steps: &[JobCheck],
        tree: &TreeId,
        edits: &Edits,
    ) -> Result<Vec<Compared>, Failure> {
        let mut base = self.base_runs(steps).await?;
        let timed_out =
            |at: usize| base[0][at].as_ref().is_some_and(|seen| seen.run.end == CheckEnd::TimedOut);
        let own: Vec<_> = steps
            .iter()
            .enumerate()
            .map(|(at, step)| JobCheck { is_skipped: timed_out(at), ..step.clone() })
            .collect();
        let mut head = self.workspace.checks().runs(tree, &own, Side::Head, 1).await?;
        let started = Instant::now();
        loop {
            let of_step = |runs: &'_ [JobRun], at: usize| {
                runs.iter().filter_map(|run| run[at].clone()).collect::<Vec<_>>()
            };
            let pair = |(at, step)| {
                Compared::new(step, of_step(&base, at).iter().collect(), of_step(&head, at).iter().collect())
            };
            let mut compared: Vec<_> = steps.iter().enumerate().map(pair).collect();
            for (at, one) in compared.iter_mut().enumerate() {
                one.evidence.rewritten = edits.rewritten(self, &one.evidence, &own, at).await?;
                one.judgment = verdict::judge(&one.evidence);
            }
            if !compared.iter().any(Compared::is_worse) {
                return Ok(compared);
            }
            if self.workspace.checks().renew(&self.base_tree, steps).await? {
                base = self.base_runs(steps).await?;
                continue;
            }
            // A linter, a timeout or code that does not load would only repeat itself.
            let may_be_chance = |one: &&Compared| {
                let is_stuck =
                    |run: &CheckRun| matches!(run.end, CheckEnd::TimedOut | CheckEnd::CouldNotRun { .. });
                one.is_worse() && !one.check.is_linter && !one.evidence.head.iter().all(is_stuck)
            };
            let doubtful: Vec<_> = compared.iter().filter(may_be_chance).collect();
            let limits =
                if doubtful.iter().any(|one| one.is_unsteady()) { UNSTEADY_FAILURE } else { NEW_FAILURE };
            if doubtful.is_empty() || !allows(&limits, head.len(), started) {
                return Ok(compared);
            }
            let runs = head.len() + 1;
            (base, head) = tokio::try_join!(
                self.workspace.checks().runs(&self.base_tree, steps, Side::Base, runs),
                self.workspace.checks().runs(tree, &own, Side::Head, runs),
            )?;
        }
    }
}

fn allows(limits: &[(usize, Duration)], runs: usize, started: Instant) -> bool {
    limits.iter().any(|(most, time)| runs < *most && started.elapsed() < *time)
}
