//! `runner improve`: a model proposes one small change to the engine, and the change has to earn its place.

mod candidate;
mod deliver;
mod gather;
mod judge;
mod memory;
mod planted;
mod propose;
mod round;
mod scope;
mod trace;
mod trial;
mod workflow;

pub use deliver::{Delivered, adopt, deliver};
pub use gather::Sources;
pub use judge::{Bar, Objection, Trial};
pub use propose::Proposal;
pub use round::{Round, Verdict};
pub use scope::Scope;
pub use workflow::Workflow;

use std::path::{Path, PathBuf};

use runner_engine::git::Repo;
use runner_engine::settings::Settings;
use runner_record::event::Revision;
use runner_record::log::Log;
use runner_record::text::inert_json;
use runner_record::{Failure, ReasonCode, folder};
use serde::Serialize;

use crate::Meter;
use memory::Memory;
use round::Standing;

pub const REPORT: &str = "improve.json";
/// Of that report.
const FORMAT: u32 = 1;

pub enum Progress<'a> {
    Step(String),
    /// A run has started, whose events are worth showing.
    Run(&'a Log),
    Eval(crate::Progress<'a>),
    Judged(&'a Round),
}

pub struct Improve<'a> {
    /// Its head is the incumbent.
    pub repo: &'a Repo,
    pub scope: &'a Scope,
    pub sources: &'a Sources,
    pub settings: &'a Settings,
    /// What a candidate's own binary needs on its command line to have the same settings.
    pub flags: Vec<String>,
    pub bar: Bar,
    pub max_rounds: u32,
    /// Go on after a change is accepted.
    pub continuous: bool,
    /// Propose, and neither try nor remember the change.
    pub dry_run: bool,
    pub memory: PathBuf,
    pub out: PathBuf,
    pub repeat: u32,
    pub jobs: usize,
    pub meter: &'a Meter,
    pub progress: &'a dyn Fn(Progress),
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub format: u32,
    /// Why there was no further round.
    pub ending: &'static str,
    pub rounds: Vec<Round>,
    pub base: Revision,
    /// The base, unless a change was accepted.
    pub head: Revision,
    pub delivered: Option<Delivered>,
    /// What ended the work early. Changes that were accepted before it stand.
    pub failure: Option<Failure>,
}

impl Report {
    pub fn save(&self, out: &Path) -> Result<(), Failure> {
        folder::write(&out.join(REPORT), inert_json(self).as_bytes())
    }
}

impl Improve<'_> {
    /// Accepted changes are commits in the scratch repository, and a bundle in `out`.
    pub async fn run(&self) -> Result<Report, Failure> {
        let mut memory = Memory::open(&self.memory)?;
        claim(&self.out)?;
        let (base, head) = (self.repo.head(), self.repo.head());
        let mut report = Report {
            format: FORMAT,
            ending: "",
            rounds: Vec::new(),
            base,
            head,
            delivered: None,
            failure: None,
        };
        match Box::pin(self.rounds(&mut report, &mut memory)).await {
            Err(_) if self.meter.is_spent() => report.ending = SPENT,
            Err(_) if self.meter.stop().is_cancelled() => report.ending = INTERRUPTED,
            Err(failure) => (report.ending, report.failure) = ("an error", Some(failure)),
            Ok(ending) => report.ending = ending,
        }
        report.save(&self.out)?;
        Ok(report)
    }

    async fn rounds(&self, report: &mut Report, memory: &mut Memory) -> Result<&'static str, Failure> {
        let incumbent = self.candidate(&self.repo.head().tree, &self.out.join("incumbent")).await?;
        let incumbent = incumbent.map_err(|why| {
            Failure::input(
                ReasonCode::BadIncumbent,
                format!("the engine's own head is unusable: {}", why.as_data()),
            )
        })?;
        let mut standing = Standing {
            given: self.gather(&incumbent).await?,
            scores: self.score(&incumbent, self.sources.gradable(), &self.out.join("baseline")).await?,
            head: self.repo.head(),
            shown: Default::default(),
            incumbent,
        };
        let attempts = || standing.scores.iter().map(|score| &score.attempt);
        if let Some(first) = attempts().next().filter(|_| attempts().all(|it| it.grade.is_error())) {
            let message = format!("no case could be run: {}", first.detail.as_data());
            return Err(Failure::service(first.reason_code.clone(), message));
        }
        for number in 1..=self.max_rounds {
            if self.meter.stop().is_cancelled() {
                return Err(stopped());
            }
            let traces = self.traces(&mut standing)?;
            if traces.is_empty() {
                return Ok("no failed run is left to learn from");
            }
            let round = Box::pin(self.round(number, &traces, &mut standing, memory)).await?;
            (self.progress)(Progress::Judged(&round));
            let verdict = round.verdict;
            report.rounds.push(round);
            if verdict == Verdict::Accepted {
                report.head = standing.head.clone();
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
                Verdict::Accepted if !self.continuous => return Ok("a change was accepted"),
                Verdict::Accepted | Verdict::Rejected => {}
                Verdict::Proposed => return Ok("the change was only proposed"),
                Verdict::NoChange => return Ok("the model saw nothing to change"),
                Verdict::Inconclusive => return Ok("the trial could not be finished"),
            }
        }
        Ok("the last allowed round is over")
    }

    fn say(&self, text: impl Into<String>) {
        (self.progress)(Progress::Step(text.into()));
    }
}

const SPENT: &str = "the total budget is spent";
const INTERRUPTED: &str = "it was interrupted";

/// Unwinds to [`Improve::run`], which asks the meter why.
fn stopped() -> Failure {
    Failure::service(ReasonCode::Interrupted, INTERRUPTED)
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

fn make_folder(path: &Path) -> Result<(), Failure> {
    std::fs::create_dir_all(path).map_err(|error| Failure::io(format_args!("make {}", path.display()), error))
}
