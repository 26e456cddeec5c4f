//! Learning by running how a job is best judged: whole where that gives an answer, and else part by part.

use futures_util::future::try_join_all;
use runner_analysis::project::{Check, Fallback, Job};
use runner_analysis::verdict::{abridge, passes_a_test};
use runner_record::event::{CheckEnd, CheckEvidence, CheckRun, CommandKind};
use runner_record::{Failure, TreeId, Untrusted};

use super::{Seen, Side, Step, Workspace};

/// Each runs the job again, with one more level of its scripts split.
const MAX_ROUNDS: usize = 5;

/// A job's steps, split as far as they had to be, with their first results.
#[derive(Debug, Clone)]
pub struct Survey {
    pub job: Job,
    pub steps: Vec<Step>,
    pub seen: Vec<Seen>,
}

impl Survey {
    pub fn results(&self) -> impl Iterator<Item = (&Step, &Seen)> {
        self.steps.iter().zip(&self.seen)
    }

    pub fn tests(&self) -> impl Iterator<Item = (&Step, &Seen)> {
        self.results().filter(|(step, seen)| step.kind(&seen.run) == CommandKind::Test)
    }
}

impl Step {
    pub fn all_of(job: &Job) -> Vec<Self> {
        job.steps
            .iter()
            .map(|check| Self { check: check.clone(), origin: check.name(), is_skipped: false })
            .collect()
    }

    /// The evidence that these runs of it give.
    pub fn evidence(&self, base: &[&Seen], head: &[&Seen]) -> CheckEvidence {
        let runs = |all: &[&Seen]| all.iter().map(|seen| seen.run.clone()).collect();
        let mut evidence = CheckEvidence {
            kind: base.first().or(head.first()).map_or(self.check.kind, |seen| self.kind(&seen.run)),
            check: self.check.name(),
            origin: self.origin.clone(),
            source: self.check.source.clone(),
            command: Untrusted::new(&self.check.script),
            base: runs(base),
            head: runs(head),
            rewritten: Vec::new(),
            base_version: false,
        };
        abridge(&mut evidence);
        evidence
    }

    /// A step that nothing marked as tests is known for one by what it printed.
    pub fn kind(&self, run: &CheckRun) -> CommandKind {
        if run.tests.is_some() { CommandKind::Test } else { self.check.kind }
    }
}

impl Workspace {
    /// Surveys `jobs` side by side, and then each fallback whose project has no passing test yet.
    pub async fn survey_all(&self, tree: &TreeId, jobs: &[&Job], side: Side) -> Result<Vec<Survey>, Failure> {
        self.survey_but(tree, jobs, &[], side).await
    }

    /// The same, with no fallback for the projects in the `idle` folders.
    pub async fn survey_but(
        &self,
        tree: &TreeId,
        jobs: &[&Job],
        idle: &[String],
        side: Side,
    ) -> Result<Vec<Survey>, Failure> {
        let mut surveys = try_join_all(jobs.iter().map(|job| self.survey(tree, job, side))).await?;
        for fallback in &self.plan.fallbacks {
            if !idle.contains(&fallback.dir) && !is_covered(fallback, &surveys) {
                surveys.push(self.survey(tree, &fallback.job, side).await?);
            }
        }
        Ok(surveys)
    }

    /// On the base, it also splits what passes without naming its tests, since those are to be compared.
    pub async fn survey(&self, tree: &TreeId, job: &Job, side: Side) -> Result<Survey, Failure> {
        let first = async |steps: &[Step]| -> Result<Vec<Seen>, Failure> {
            Ok(self.runs(tree, steps, side, 1).await?.swap_remove(0).into_iter().flatten().collect())
        };
        let mut survey = Survey { job: job.clone(), steps: Step::all_of(job), seen: Vec::new() };
        survey.seen = first(&survey.steps).await?;
        for _ in 0..MAX_ROUNDS {
            let parts_of = |(step, seen): (&Step, &Seen)| match needs_parts(&step.check, &seen.run, side) {
                true => {
                    step.check.parts.iter().map(|part| Step { check: part.clone(), ..step.clone() }).collect()
                }
                false => vec![step.clone()],
            };
            let groups: Vec<Vec<Step>> = survey.results().map(parts_of).collect();
            let steps = groups.concat();
            if steps == survey.steps {
                break;
            }
            let seen = first(&steps).await?;
            let (mut rest, mut is_faithful) = (seen.as_slice(), true);
            for (at, group) in groups.iter().enumerate() {
                let own = rest.split_off(..group.len()).unwrap_or_default();
                if group[0] != survey.steps[at] && !accounts_for(own, &survey.seen[at].run) {
                    survey.steps[at].check.parts.clear();
                    is_faithful = false;
                }
            }
            if is_faithful {
                (survey.steps, survey.seen) = (steps, seen);
            }
        }
        Ok(survey)
    }
}

fn needs_parts(check: &Check, run: &CheckRun, side: Side) -> bool {
    let lacks_names = run.tests.as_ref().is_none_or(|tests| tests.unnamed > 0);
    !check.parts.is_empty()
        && match run.end {
            CheckEnd::Passed | CheckEnd::Failed => side == Side::Base && check.parts_name_more && lacks_names,
            CheckEnd::Stopped { .. } | CheckEnd::CouldNotRun { .. } | CheckEnd::TimedOut => true,
        }
}

/// Whether the parts did all that the whole was seen to do. Otherwise the split lost something on the way.
fn accounts_for(parts: &[Seen], whole: &CheckRun) -> bool {
    let ran = |run: &CheckRun| {
        run.tests.as_ref().map_or(0, |tests| u64::from(tests.passed) + u64::from(tests.failed))
    };
    let all_pass = parts.iter().all(|part| part.run.end == CheckEnd::Passed);
    // A test that failed only in the whole is a flaky one.
    let may_have_flaked = whole.tests.as_ref().is_some_and(|tests| tests.failed > 0);
    parts.iter().map(|part| ran(&part.run)).sum::<u64>() >= ran(whole)
        && (all_pass == (whole.end == CheckEnd::Passed) || may_have_flaked)
}

/// A command that only exits with 0 does not make up for a known runner that could not run.
fn is_covered(fallback: &Fallback, surveys: &[Survey]) -> bool {
    let tests = surveys.iter().flat_map(Survey::tests);
    let mut own: Vec<_> =
        tests.filter(|(step, _)| step.check.may_test(&fallback.dir, fallback.ecosystem)).collect();
    let nearest = own.iter().map(|(step, _)| step.check.dir.len()).max();
    own.retain(|(step, _)| Some(step.check.dir.len()) == nearest);
    let is_counted = |run: &CheckRun| run.tests.is_some() && passes_a_test(run);
    // Another way to run the same tests would run out of time too.
    own.iter().any(|(_, seen)| is_counted(&seen.run) || seen.run.end == CheckEnd::TimedOut)
        || !own.is_empty() && own.iter().all(|(_, seen)| passes_a_test(&seen.run))
}
