//! The vendors' formats. Each is one file that does no I/O, and one entry in [`PROVIDERS`].

mod anthropic;
mod compatible;
mod format;
mod gemini;
mod json;
mod openai;
mod tool_name;

pub(super) use format::{OptionalFeature, Provider, RequestParams, StreamState, WireFormat};

/// In the order in which a default is chosen.
pub(super) const PROVIDERS: &[&Provider] =
    &[&anthropic::PROVIDER, &openai::PROVIDER, &gemini::PROVIDER, &compatible::PROVIDER];
