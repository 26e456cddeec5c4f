//! Whether the head's lint findings are worse than the base's.

use std::collections::BTreeMap;

use regex::regex;
use runner_record::Untrusted;
use runner_record::event::Observation;

use super::{FailedParts, plain};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LintComparison {
    pub new: Vec<Diagnostic>,
    pub preexisting: Vec<Diagnostic>,
    /// Both fail, and their failures cannot be told apart.
    pub indistinguishable: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub file: Option<Untrusted>,
    pub line: Option<u32>,
    pub message: Untrusted,
}

impl Diagnostic {
    fn new(file: &str, line: Option<&str>, message: &str) -> Self {
        let file = file.trim_start_matches("/work/").trim_start_matches("./");
        let message = Untrusted::new(message).one_line(300);
        Self { file: Some(Untrusted::new(file)), line: line.and_then(|line| line.parse().ok()), message }
    }

    /// What stays the same when an edit above it moves it.
    fn identity(&self) -> (Option<Untrusted>, String) {
        (self.file.clone(), regex!(r"\b[0-9]+\b").replace_all(self.message.as_data(), "#").into_owned())
    }
}

pub fn compare_lint(base: &Observation, head: &Observation) -> LintComparison {
    let fails = |run: &Observation| run.exit_code != 0 || run.timed_out;
    let mut comparison = LintComparison::default();
    if !fails(head) {
        return comparison;
    }
    let [old_text, text] = [base, head].map(|run| plain(run.output.as_data()));
    let (before, mut after) = (diagnostics(&old_text), diagnostics(&text));
    let is_whole = |run: &Observation| {
        let clipped = regex!(r"(?m)^\[… .* cut …\]$").is_match(run.output.as_data());
        !run.timed_out && !clipped && (1..124).contains(&run.exit_code)
    };
    if fails(base) && (before.is_empty() || after.is_empty() || !is_whole(base) || !is_whole(head)) {
        comparison.indistinguishable = true;
        return comparison;
    }

    let mut unmatched = BTreeMap::<_, Vec<Option<u32>>>::new();
    before.iter().for_each(|one| unmatched.entry(one.identity()).or_default().push(one.line));
    // Among equal findings, those that have not moved are surely the old ones.
    after.sort_by_cached_key(|one| {
        !unmatched.get(&one.identity()).is_some_and(|lines| lines.contains(&one.line))
    });
    for one in after {
        match unmatched.get_mut(&one.identity()).and_then(Vec::pop) {
            // What the base passes with is only a warning.
            Some(_) => comparison.preexisting.extend(fails(base).then_some(one)),
            None => comparison.new.push(one),
        }
    }
    if !fails(base) && comparison.new.is_empty() {
        let message = Untrusted::new(format!("the lint command fails with exit code {}", head.exit_code));
        comparison.new.push(Diagnostic { file: None, line: None, message });
    }
    if comparison.new.is_empty()
        && let Some(part) = FailedParts::read(&text).first_new_since(&FailedParts::read(&old_text))
    {
        let message = Untrusted::new(format!("{part} of the lint command fails"));
        comparison.new.push(Diagnostic { file: None, line: None, message });
    }
    comparison
}

fn diagnostics(text: &str) -> Vec<Diagnostic> {
    let lines: Vec<_> = text.lines().collect();
    let mut found = Vec::new();
    // The file, and for shellcheck the line, that the findings below belong to.
    let mut heading = ("", None);
    for (at, line) in lines.iter().enumerate() {
        let previous = lines[at.saturating_sub(1)];
        let parts = |pattern: &regex::Regex| {
            let parts = pattern.captures(line)?;
            Some([1, 2, 3].map(|at| parts.get(at).map_or("", |part| part.as_str())))
        };
        if let Some([file, number, _]) = parts(regex!(r"^\s*--> (.+?):([0-9]+):[0-9]+$")) {
            found.extend(
                (!previous.starts_with("note")).then(|| Diagnostic::new(file, Some(number), previous)),
            );
        } else if let Some([file, number, _]) = parts(regex!(r"^Diff in (.+?)(?::| at line )([0-9]+):$")) {
            let hunk = lines[at + 1..].iter().take_while(|line| !line.starts_with("Diff in "));
            let misformatted = hunk.filter_map(|line| line.strip_prefix('-'));
            let mut messages: Vec<_> =
                misformatted.map(|line| format!("not formatted: {}", line.trim())).collect();
            messages.extend(messages.is_empty().then(|| "not formatted".to_owned()));
            found.extend(messages.iter().map(|message| Diagnostic::new(file, Some(number), message)));
        } else if let Some([file, ..]) =
            parts(regex!(r"^(?:[Ww]ould reformat:?|\[warn\]|ERROR:) (\S+\.\w+)(?: Imports .*)?$"))
        {
            found.push(Diagnostic::new(file, None, "not formatted"));
        } else if let Some([file, number, _]) = parts(regex!(r"^In (.+) line ([0-9]+):$")) {
            heading = (file, Some(number));
        } else if let Some([message, ..]) = parts(regex!(r"^\s*\^[-^]* (SC[0-9]+.*)")) {
            found.push(Diagnostic::new(heading.0, heading.1, message));
        } else if let Some([number, message, _]) =
            parts(regex!(r"^\s+([0-9]+):[0-9]+\s+((?:error|warning)\s.*)"))
                .or_else(|| parts(regex!(r"^\s+[✖⚠]\s+([0-9]+):[0-9]+\s+(.*)")))
        {
            found.push(Diagnostic::new(heading.0, Some(number), message));
        } else if let Some(file) = regex!(r"^  (\S+):[0-9]+:[0-9]+$|^(/[^:]+\.\w+)$").captures(line) {
            // As xo and ESLint write it.
            heading = (file.extract::<1>().1[0], None);
        } else if let Some([file, number, message]) = parts(regex!(
            r"^\s*(?:\[[A-Z]+\] |vet: )?([^\s:(]*[A-Za-z][^\s:(]*)(?::\[?|\()([0-9]+)(?:[:,][0-9]+)*[:)\] ]:?\s*(.*)"
        )) {
            found.push(Diagnostic::new(file, Some(number), message));
        } else if let Some([file, message, _]) = parts(regex!(r"^([\w./-]+\.[a-z]+): (.+)")) {
            found.push(Diagnostic::new(file, None, message));
        } else if regex!(r"^[\w./@-]+\.\w+$").is_match(line) {
            heading = (line, None);
        }
    }
    found
}
