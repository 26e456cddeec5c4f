//! A way in for the fuzz targets.

use bytes::Bytes;
use runner_record::event::Role;

use super::wire::PROVIDERS;
use super::{Completion, Conversation, body};

/// Reads a response that arrives in pieces of this size, in one provider's format.
pub async fn receive(provider: usize, response: &[u8], piece: usize) -> Option<Completion> {
    let wire = (PROVIDERS[provider % PROVIDERS.len()].wire)(&Default::default());
    let chunks: Vec<_> = response.chunks(piece).map(|chunk| Ok(Bytes::copy_from_slice(chunk))).collect();
    let body = body::assemble(futures_util::stream::iter(chunks), &*wire).await.ok()?;
    wire.read(body, &Conversation::new(Role::Fix, String::new(), Vec::new(), String::new(), 1000)).ok()
}
