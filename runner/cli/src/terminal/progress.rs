//! The event log as it happens: a live line on a terminal, plain lines anywhere else.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use runner_record::Untrusted;
use runner_record::event::{Event, Fixer, Phase, word};
use runner_record::log::{Entry, Log};
use runner_record::run::words;

use super::note;

const MAX_CHOICES_SHOWN: usize = 16;

/// There is one stderr, so there is at most one live line.
static LIVE: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub(super) fn set_live(line: ProgressBar) {
    clear();
    *LIVE.lock() = Some(line);
}

pub(super) fn live() -> Option<ProgressBar> {
    LIVE.lock().clone()
}

/// Runs `write` with the live line out of the way.
pub(super) fn above<T>(write: impl FnOnce() -> T) -> T {
    match live() {
        Some(line) => line.suspend(write),
        None => write(),
    }
}

/// Takes the live line away, until the next event brings it back.
pub(super) fn clear() {
    if let Some(line) = LIVE.lock().take() {
        line.finish_and_clear();
    }
}

/// Shows a log's events until it is dropped.
pub struct Progress(());

impl Progress {
    pub fn follow(log: &Log) -> Self {
        let mut display = Display::new(std::io::stderr().is_terminal());
        log.watch(move |entry| display.show(entry));
        Self(())
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        clear();
    }
}

struct Display {
    animated: bool,
    started_ms: Option<u64>,
    phase: Option<Phase>,
    tokens: u64,
    /// The commands and refusals shown since the last reply, gate or phase. A gate repeats its commands.
    shown: BTreeSet<String>,
}

impl Display {
    fn new(animated: bool) -> Self {
        Self { animated, started_ms: None, phase: None, tokens: 0, shown: BTreeSet::new() }
    }

    fn new_lines(&mut self, event: &Event) -> Vec<String> {
        let mut lines = lasting_lines(event);
        match event {
            Event::CommandStarted { command, .. } if !self.animated => {
                lines.push(format!("  {}", started(command)))
            }
            Event::CommandFinished(_) => {}
            Event::ModelReplied(_) | Event::GateChecked(_) | Event::PhaseStarted { .. } => {
                self.shown.clear();
                return lines;
            }
            _ => return lines,
        }
        lines.retain(|line| self.shown.insert(line.clone()));
        lines
    }

    fn show(&mut self, entry: &Entry) {
        let elapsed = entry.time_ms.saturating_sub(*self.started_ms.get_or_insert(entry.time_ms));
        let clock =
            style(format!("[{:02}:{:02}]", elapsed / 60_000, elapsed / 1_000 % 60)).dim().for_stderr();
        for line in self.new_lines(&entry.event) {
            note(format!("{clock} {line}"));
        }
        let activity = match &entry.event {
            Event::PhaseStarted { phase } => {
                self.phase = Some(*phase);
                String::new()
            }
            Event::ModelReplied(reply) => {
                self.tokens = self.tokens.saturating_add(reply.usage.total());
                String::new()
            }
            Event::ConversationStarted { .. } | Event::ToolAnswered { .. } => "thinking".into(),
            Event::CommandStarted { command, .. } => started(command),
            _ => return,
        };
        let tokens = format!("{} tokens", words::thousands(self.tokens));
        if self.animated {
            let phase = self.phase.map(word).unwrap_or_default();
            let status = if self.tokens == 0 { phase } else { format!("{phase} · {tokens}") };
            animate(Duration::from_millis(elapsed), status, activity);
        } else if matches!(entry.event, Event::PhaseStarted { .. }) && self.tokens > 0 {
            note(format!("{clock}   {tokens} so far"));
        }
    }
}

fn animate(elapsed: Duration, status: String, activity: String) {
    let mut live = LIVE.lock();
    let line = live.get_or_insert_with(|| {
        let template =
            ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {prefix:.bold}  {wide_msg:.dim}");
        let line = ProgressBar::new_spinner().with_elapsed(elapsed);
        line.set_style(template.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        line.enable_steady_tick(Duration::from_millis(100));
        line
    });
    line.set_prefix(status);
    line.set_message(activity);
}

fn short(text: &Untrusted, max_chars: usize) -> String {
    text.one_line(max_chars).for_terminal()
}

fn started(command: &Untrusted) -> String {
    format!("$ {}", words::command(command, 120).for_terminal())
}

/// A command on one line, and where it came from.
pub(super) fn sourced(command: &Untrusted, source: &Untrusted) -> String {
    let source = style(format!("({})", short(source, 80))).dim().for_stderr();
    format!("{} {source}", words::command(command, 160).for_terminal())
}

/// What stays on the screen.
pub fn lasting_lines(event: &Event) -> Vec<String> {
    let line = match event {
        Event::Notice { text } => format!("{} {}", style("note:").yellow().for_stderr(), short(text, 1_000)),
        Event::SubjectRead(subject) => format!(
            "{} ({} at {})",
            style(short(&subject.report.title, 100)).bold().for_stderr(),
            short(&subject.repository, 100),
            words::short(&subject.start.commit),
        ),
        Event::PhaseStarted { phase } => style(word(phase)).bold().for_stderr().to_string(),
        Event::CommandsChosen { choices } => {
            let (shown, more) = choices.split_at(choices.len().min(MAX_CHOICES_SHOWN));
            let lines =
                shown.iter().map(|it| format!("  {}: {}", word(it.kind), sourced(&it.command, &it.source)));
            let more = (!more.is_empty()).then(|| format!("  and {} more, in the report", more.len()));
            return lines.chain(more).collect();
        }
        Event::SetupFinished(setup) => {
            let installed = match (setup.installed, setup.cached) {
                (true, true) => "installed (cached)",
                (true, false) => "installed",
                (false, _) => "set-up failed",
            };
            let load =
                setup.tests_load.map_or("", |load| if load { ", tests load" } else { ", no test loads" });
            format!("  {} {installed}{load}", mark(setup.installed && setup.tests_load != Some(false)))
        }
        Event::CommandFinished(end) => {
            let refused = style("refused:").yellow().for_stderr();
            return end
                .refusals
                .iter()
                .map(|refusal| format!("  {refused} {}", short(&refusal.explain(), 300)))
                .collect();
        }
        Event::TriageDecided { verdict, reason } => format!("  {}: {}", word(verdict), short(reason, 200)),
        Event::FixRoundStarted { step, fixer: Fixer::Model, .. } => format!("fix round for {}", word(step)),
        Event::FixRoundStarted { fixer: Fixer::Formatter, .. } => "running the project's formatter".into(),
        Event::Committed(commit) => {
            let (id, subject) = (words::short(&commit.commit), short(&commit.subject, 100));
            let dropped = commit.dropped.iter().take(10);
            let dropped = dropped
                .map(|dropped| format!("  left out {}: {}", short(&dropped.path, 200), dropped.reason));
            return [format!("  {id} {subject} ({})", words::diffstat(&commit.files))]
                .into_iter()
                .chain(dropped)
                .collect();
        }
        Event::RolledBack { commit, reason, .. } => {
            format!("  rolled back to {}: {reason}", words::short(commit))
        }
        Event::GateChecked(result) if result.passed_unchecked() => {
            format!("  – {}: {}", word(result.gate), words::describe(result))
        }
        Event::GateChecked(result) => {
            let blocker = result.findings.iter().find(|finding| finding.blocks());
            let has_figures = result.repeats.is_some() || !result.checks.is_empty();
            let figures =
                has_figures.then(|| words::describe(result)).or(result.tests.and_then(words::tests));
            let detail = blocker.map(|finding| short(&finding.message, 160)).or(figures);
            let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
            format!("  {} {}{detail}", mark(result.passed), word(result.gate))
        }
        Event::Waived(waiver) => format!("  – {} waived ({})", word(waiver.gate), word(waiver.kind)),
        Event::Published(publication) => format!("  {} {}", mark(true), short(&publication.url, 300)),
        Event::CiObserved { state, detail, .. } => {
            format!("  CI {}: {}", word(state).replace('_', " "), short(detail, 160))
        }
        _ => return Vec::new(),
    };
    vec![line]
}

fn mark(good: bool) -> impl std::fmt::Display {
    if good { style('✓').green() } else { style('✗').red() }.for_stderr()
}

#[cfg(test)]
mod tests {
    use runner_record::event::{CommandChoice, CommandKind, Gate, GateResult, Repeats};

    use super::*;

    fn shown(events: &[Event]) -> Vec<String> {
        let mut display = Display::new(false);
        let lines = events.iter().flat_map(|event| display.new_lines(event));
        lines.map(|line| console::strip_ansi_codes(&line).into_owned()).collect()
    }

    #[test]
    fn a_command_that_a_gate_repeats_is_shown_once() {
        let run = |command| Event::CommandStarted { sandbox: 1, command: Untrusted::new(command) };
        let mut events: Vec<_> =
            (0..14).flat_map(|_| [run("make"), run("cd a\n./repro \\\n  -v\n")]).collect();
        let repeats = Some(Repeats { base_runs: 7, base_failures: 7, head_runs: 7, ..Repeats::default() });
        let proof = GateResult { repeats, ..GateResult::new(Gate::Proof, "", Vec::new()) };
        events.extend([Event::GateChecked(Box::new(proof)), run("make")]);
        let proved = "  ✓ proof: fails 7 of 7 runs before the fix, passes 7 of 7 after";
        assert_eq!(shown(&events), ["  $ make", "  $ cd a ↵ ./repro -v", proved, "  $ make"]);
    }

    #[test]
    fn a_long_list_of_commands_is_cut() {
        let (command, source) = (Untrusted::new("mypy"), Untrusted::new("ci.yml"));
        let choices = vec![CommandChoice { kind: CommandKind::Lint, command, source }; 40];
        let lines = shown(&[Event::CommandsChosen { choices }]);
        assert_eq!(lines[15..], ["  lint: mypy (ci.yml)", "  and 24 more, in the report"]);
    }
}
