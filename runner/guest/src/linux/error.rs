//! The guest's errors, which are sentences for the host to show.

use std::fmt::Display;

/// An error says what the guest was doing.
pub type Result<T> = std::result::Result<T, String>;

pub trait ResultExt<T> {
    /// `doing` completes "could not …".
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> ResultExt<T> for std::result::Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| format!("could not {doing}: {error}"))
    }
}
