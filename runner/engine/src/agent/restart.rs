//! What a new conversation is told of the one before it. It needs no model, since one whose context
//! has overflowed can no longer be asked.

use runner_record::Untrusted;
use runner_record::event::CallRecord;

#[derive(Default)]
pub(super) struct RestartSummary {
    /// The model's own summary, when there was room to ask for one.
    notes: Untrusted,
    calls: Vec<String>,
    last_result: Untrusted,
}

impl RestartSummary {
    pub fn add(&mut self, call: &CallRecord, result: &str) {
        let gist = result.lines().next().filter(|line| !line.starts_with('<')).unwrap_or("Done.");
        let (name, arguments) = (call.name.one_line(40), call.arguments.one_line(160));
        let gist = Untrusted::new(gist).one_line(80);
        self.calls.push(format!("{} {} -> {}", name.as_data(), arguments.as_data(), gist.as_data()));
        self.last_result = Untrusted::new(result);
    }

    pub fn set_notes(&mut self, notes: &Untrusted) {
        if !notes.is_empty() {
            self.notes = notes.clone();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.notes.is_empty()
    }

    /// In about `max_bytes`. All of it is marked: the model wrote it after reading foreign text.
    pub fn render(&self, max_bytes: usize) -> String {
        let notes = self.notes.clipped(max_bytes / 2);
        let last_result = self.last_result.clipped(max_bytes / 6);
        let mut room = max_bytes.saturating_sub(notes.as_data().len() + last_result.as_data().len());
        let fitting = self.calls.iter().rev().take_while(|line| {
            let fits = line.len() < room;
            room = room.saturating_sub(line.len() + 1);
            fits
        });
        let calls = Untrusted::new(self.calls[self.calls.len() - fitting.count()..].join("\n"));

        let mut summary = "This task was begun in an earlier conversation, which had to end. Its changes to \
            the files are still in place; `git status` shows them. Go on from there, and keep your reads \
            and outputs small."
            .to_owned();
        for (part, what) in
            [(notes, "your notes"), (calls, "the latest calls"), (last_result, "the last result")]
        {
            if !part.is_empty() {
                summary += &format!("\n{}", part.for_prompt(what));
            }
        }
        summary
    }
}
