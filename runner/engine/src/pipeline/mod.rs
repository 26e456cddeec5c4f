//! From a report or a branch to a decision.
