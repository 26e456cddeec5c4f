//! Strict loopback stand-ins for GitHub and the model APIs.
