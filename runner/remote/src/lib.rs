//! Model providers and GitHub, and the credentials for both.

pub mod github;
pub mod model;
mod secret;
mod transport;

pub use secret::Secret;
