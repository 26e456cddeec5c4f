//! How often a failing check is run again, to tell chance from cause.

use std::time::{Duration, Instant};

/// An old failure must repeat, and a new one is run again beside the base. Each row is a number of runs, and
/// how long the repeats may have taken for them still to be made.
pub const OLD_FAILURE: [(usize, Duration); 2] = [(2, Duration::MAX), (10, Duration::from_secs(8))];
pub const NEW_FAILURE: [(usize, Duration); 2] = [(2, Duration::MAX), (6, Duration::from_secs(10))];
pub const UNSTEADY_FAILURE: [(usize, Duration); 2] = [(4, Duration::MAX), (24, Duration::from_secs(180))];

/// Whether one more run may follow `runs`, whose repeats began at `started`.
pub fn allows(limits: &[(usize, Duration)], runs: usize, started: Instant) -> bool {
    limits.iter().any(|(most, time)| runs < *most && started.elapsed() < *time)
}
