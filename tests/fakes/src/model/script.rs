use std::collections::{BTreeMap, VecDeque};

use super::{Reply, Request, submit_review, submit_triage};

/// Decides each reply: a [`Script`], a list of replies in order, or a closure. None fails the test.
pub trait Respond: Send + 'static {
    fn respond(&mut self, request: &Request) -> Option<Reply>;
}

impl<F: FnMut(&Request) -> Reply + Send + 'static> Respond for F {
    fn respond(&mut self, request: &Request) -> Option<Reply> {
        Some(self(request))
    }
}

impl Respond for Vec<Reply> {
    fn respond(&mut self, _: &Request) -> Option<Reply> {
        (!self.is_empty()).then(|| self.remove(0))
    }
}

/// Replies for the conversations that offer each `submit_*` tool. One list serves them all in turn,
/// so a fix round's replies follow the first implementation's.
#[derive(Debug, Clone, Default)]
pub struct Script {
    queued: BTreeMap<String, VecDeque<Reply>>,
    standing: BTreeMap<String, Reply>,
}

impl Script {
    pub fn new() -> Self {
        Self::default()
    }

    /// These replies implement the fix. Triage finds a bug and review finds nothing, once any replies
    /// given with [`Script::on`] are used up.
    pub fn fixing(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::new()
            .always("submit_triage", submit_triage("bug"))
            .always("submit_review", submit_review([]))
            .on("submit_fix", replies)
    }

    #[must_use]
    pub fn on(mut self, tool: &str, replies: impl IntoIterator<Item = Reply>) -> Self {
        self.queued.entry(tool.into()).or_default().extend(replies);
        self
    }

    /// The reply once the tool's list is used up.
    #[must_use]
    pub fn always(mut self, tool: &str, reply: Reply) -> Self {
        self.standing.insert(tool.into(), reply);
        self
    }
}

impl Respond for Script {
    fn respond(&mut self, request: &Request) -> Option<Reply> {
        let tool = request.submit_tool();
        self.queued.get_mut(tool).and_then(VecDeque::pop_front).or_else(|| self.standing.get(tool).cloned())
    }
}
