//! Sandboxes that are containers of a Docker or Podman engine.

mod engine;

pub use engine::Engine;
