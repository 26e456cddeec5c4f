//! Model providers and GitHub with the credentials for both, and the MCP server that outside agents call.

pub mod github;
pub mod mcp;
pub mod model;
mod secret;
mod transport;

pub use secret::Secret;
