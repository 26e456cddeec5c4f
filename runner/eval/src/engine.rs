//! The engine that an eval measures.

use std::path::PathBuf;

/// What makes the runs. Grading is always this process's own work.
pub enum EngineUnderTest {
    Ours(Replies),
    /// Another build of `runner`, and the flags for its `eval`. It is given nothing that grades a case.
    Binary {
        path: PathBuf,
        flags: Vec<String>,
    },
}

/// Where the model's replies come from.
pub enum Replies {
    Live,
    /// Each case's own `recording`.
    Recorded,
    /// The runs of an earlier eval.
    From(PathBuf),
}
