use std::time::Duration;

/// An HTTP client that trusts the host's CAs and follows no redirect, which could carry a key elsewhere.
pub(crate) fn client() -> reqwest::ClientBuilder {
    // An error only says that a provider is installed already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("runner/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(30))
        .redirect(reqwest::redirect::Policy::none())
}
