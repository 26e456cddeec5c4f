//! Strict loopback stand-ins for GitHub and the model APIs.

pub mod github;
pub mod model;
pub mod schema;
mod skipping;

pub use skipping::skip;
