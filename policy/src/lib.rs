//! The operator's policy: what a sandbox may do and what a patch may hold.

mod stage;

pub use stage::Stage;
