//! What the proxy's two sides, toward the sandbox and toward the server, have in common.

use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};

/// Bounds a message's head, and what is held of its body at any time.
pub const BUFFER_BYTES: usize = 64 * 1024;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type BoxedIo = Box<dyn Duplex>;

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with no further toolchain")]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
