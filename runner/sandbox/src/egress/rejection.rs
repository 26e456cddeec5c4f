//! Why the proxy did not answer a request from a server.

use runner_policy::network::Denial;

/// Why a request went no further.
pub enum Rejection {
    /// A rule could allow it.
    Denied(Denial),
    /// No rule could.
    Never(&'static str),
    /// It was allowed, but the server could not be asked.
    Failed(String),
}
