//! `runner improve`: a model proposes one small change to the engine, and the change has to earn its place.

mod candidate;
mod deliver;
mod gather;
mod incumbent;
mod judge;
mod memory;
mod planted;
mod progress;
mod proposal;
mod propose;
mod report;
mod round;
mod scope;
mod scorer;
mod sources;
mod trace;
mod workflow;

pub use deliver::{Delivered, adopt, deliver};
pub use judge::{AcceptanceCriteria, Objection, Trial};
pub use progress::ImproveProgress;
pub use proposal::Proposal;
pub use report::{ImproveReport, ImproveRound, RoundOutcome};
pub use scope::EditScope;
pub use sources::RunSources;
pub use workflow::Workflow;

use std::path::{Path, PathBuf};

use runner_engine::git::Repo;
use runner_engine::settings::Settings;
use runner_record::run::words;
use runner_record::{Failure, ReasonCode, folder};

use crate::TotalBudget;
use candidate::CandidateBuilder;
use gather::Gatherer;
use incumbent::Incumbent;
use memory::RejectedChanges;
use progress::{INTERRUPTED, SPENT, stopped};
use propose::Proposer;
use round::Rounds;
use scorer::Scorer;

/// What `runner improve` was asked to do. [`Improve::run`] hands each part to the type that needs it.
pub struct Improve<'a> {
    /// Its head is the incumbent.
    pub repo: &'a Repo,
    pub scope: &'a EditScope,
    pub sources: &'a RunSources,
    pub settings: &'a Settings,
    /// What a candidate's own binary needs on its command line to have the same settings.
    pub flags: Vec<String>,
    pub bar: AcceptanceCriteria,
    pub max_rounds: u32,
    /// Go on after a change is accepted.
    pub continuous: bool,
    /// Propose, and neither try nor remember the change.
    pub dry_run: bool,
    pub memory: PathBuf,
    pub out: PathBuf,
    pub repeat: u32,
    pub jobs: usize,
    pub total_budget: &'a TotalBudget,
    pub progress: &'a dyn Fn(ImproveProgress),
}

impl Improve<'_> {
    /// Accepted changes are commits in the scratch repository, and a bundle in `out`.
    pub async fn run(&self) -> Result<ImproveReport, Failure> {
        let memory = RejectedChanges::open(&self.memory)?;
        claim(&self.out)?;
        let mut report = ImproveReport::new(self.repo.head());
        match Box::pin(self.rounds(&mut report, memory)).await {
            Err(_) if self.total_budget.is_spent() => report.ending = SPENT,
            Err(_) if self.total_budget.stop().is_cancelled() => report.ending = INTERRUPTED,
            Err(failure) => (report.ending, report.failure) = ("an error", Some(failure)),
            Ok(ending) => report.ending = ending,
        }
        report.save(&self.out)?;
        Ok(report)
    }

    async fn rounds(
        &self,
        report: &mut ImproveReport,
        memory: RejectedChanges,
    ) -> Result<&'static str, Failure> {
        let Self {
            repo, scope, sources, settings, total_budget, progress, bar, dry_run, repeat, jobs, ..
        } = *self;
        let builder = CandidateBuilder {
            repo,
            scope,
            sources,
            settings,
            total_budget,
            progress,
            flags: &self.flags,
            dry_run,
        };
        let scorer = Scorer { repeat, jobs, total_budget, progress };
        let proposer = Proposer { builder: &builder, scope, settings, total_budget, progress };
        let gatherer = Gatherer { repo, sources, scorer: &scorer, total_budget, progress };

        let incumbent = builder.candidate(&repo.head().tree, &self.out.join("incumbent")).await?;
        let incumbent = incumbent.map_err(|why| {
            Failure::input(
                ReasonCode::BadIncumbent,
                format!("the engine's own head is unusable: {}", why.as_data()),
            )
        })?;
        let given = gatherer.gather(&incumbent, &self.out.join("gathered")).await?;
        let scores = scorer.score(&incumbent, sources.gradable(), &self.out.join("baseline")).await?;
        let attempts = || scores.iter().map(|score| &score.attempt);
        if let Some(first) = attempts().next().filter(|_| attempts().all(|it| it.grade.is_error())) {
            let message = format!("no case could be run: {}", first.detail.as_data());
            return Err(Failure::service(first.reason_code.clone(), message));
        }
        let incumbent = Incumbent::new(sources, repo.head(), incumbent, scores, given);
        let identity = settings.commits.identity(repo.identity().await?);
        let mut rounds = Rounds {
            repo,
            scope,
            proposer,
            builder: &builder,
            scorer: &scorer,
            bar,
            dry_run,
            identity,
            incumbent,
            memory,
        };
        for number in 1..=self.max_rounds {
            if self.total_budget.stop().is_cancelled() {
                return Err(stopped());
            }
            let traces = rounds.incumbent.failed_runs_to_show()?;
            if traces.is_empty() {
                return Ok("no failed run is left to learn from");
            }
            progress(ImproveProgress::Note(format!(
                "Round {number}: reading {}.",
                words::count(traces.len(), "failed run")
            )));
            let round =
                Box::pin(rounds.play(number, &traces, &self.out.join(format!("round-{number}")))).await?;
            progress(ImproveProgress::Judged(&round));
            let verdict = round.verdict;
            report.rounds.push(round);
            if verdict == RoundOutcome::Accepted {
                report.head = rounds.incumbent.head.clone();
                self.repo
                    .write_bundle(&report.base.commit, &report.head.commit, &self.out.join(folder::BUNDLE))
                    .await?;
                folder::write(
                    &self.out.join(folder::PATCH),
                    &self.repo.patch(&report.base.tree, &report.head.tree).await?,
                )?;
            }
            report.save(&self.out)?;
            match verdict {
                RoundOutcome::Accepted if !self.continuous => return Ok("a change was accepted"),
                RoundOutcome::Accepted | RoundOutcome::Rejected => {}
                RoundOutcome::Proposed => return Ok("the change was only proposed"),
                RoundOutcome::NoChange => return Ok("the model saw nothing to change"),
                RoundOutcome::Inconclusive => return Ok("the trial could not be finished"),
            }
        }
        Ok("the last allowed round is over")
    }
}

fn claim(out: &Path) -> Result<(), Failure> {
    let entries = std::fs::create_dir_all(out).and_then(|()| std::fs::read_dir(out));
    let why = match entries.map(Iterator::count) {
        Ok(0) => return Ok(()),
        Ok(_) => "it is not empty".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Failure::input(ReasonCode::BadOut, format!("{} cannot be used: {why}", out.display()))
        .hint("give --out a new or empty folder"))
}
