//! The attestation: an in-toto Statement v1 in a DSSE envelope.

mod key;

pub use key::{PublicKey, SigningKey};
