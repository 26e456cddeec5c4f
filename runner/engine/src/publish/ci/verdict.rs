//! How CI ended on a published commit.

use std::collections::BTreeSet;

use runner_record::Untrusted;
use runner_record::event::CiState;
use runner_remote::github::CiCheck;
use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub struct CiVerdict {
    pub state: CiState,
    /// One sentence, which names the checks.
    pub detail: Untrusted,
    #[serde(skip)]
    pub log_excerpt: Untrusted,
}

impl CiVerdict {
    /// The log, when the failure is ours to mend.
    pub fn failure(&self) -> Option<&Untrusted> {
        (self.state == CiState::Ours).then_some(&self.log_excerpt)
    }

    pub(super) fn new(state: CiState, what: &str, checks: &[&CiCheck]) -> Self {
        let names: BTreeSet<_> = checks.iter().map(|check| check.name.as_data()).collect();
        let names = Untrusted::new(Vec::from_iter(names).join(", ")).one_line(400);
        let detail =
            if names.is_empty() { format!("{what}.") } else { format!("{what}: {}.", names.as_data()) };
        Self { state, detail: Untrusted::new(detail), log_excerpt: Untrusted::default() }
    }
}
