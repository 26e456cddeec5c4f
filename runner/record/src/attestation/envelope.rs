//! The DSSE envelope.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::{PublicKey, SigningKey};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    /// For a person who opens the file. Other tools ignore it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unsigned: bool,
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Signature {
    keyid: String,
    sig: String,
}

/// DSSE's pre-authentication encoding: the bytes that a signature covers.
pub fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len()).as_bytes(), payload].concat()
}

impl Envelope {
    pub fn new(payload: &[u8], key: Option<&SigningKey>) -> Self {
        let sign = |key: &SigningKey| Signature {
            keyid: key.public().id(),
            sig: STANDARD.encode(key.sign(&signed_bytes(PAYLOAD_TYPE, payload))),
        };
        Self {
            unsigned: key.is_none(),
            payload_type: PAYLOAD_TYPE.into(),
            payload: STANDARD.encode(payload),
            signatures: key.map(sign).into_iter().collect(),
        }
    }

    /// No digest covers the envelope itself, so only the one spelling that we write is accepted.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let envelope: Self =
            serde_json::from_slice(bytes).map_err(|error| format!("is no DSSE envelope: {error}"))?;
        let as_written = envelope.to_text().as_bytes() == bytes
            && envelope.payload_type == PAYLOAD_TYPE
            && envelope.unsigned == envelope.signatures.is_empty();
        if as_written { Ok(envelope) } else { Err("was changed after it was written".into()) }
    }

    /// One line, as in-toto's bundles hold it. This spelling is part of the format.
    pub fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }

    pub fn payload(&self) -> Option<Vec<u8>> {
        STANDARD.decode(&self.payload).ok()
    }

    pub fn is_signed(&self) -> bool {
        !self.signatures.is_empty()
    }

    /// Whether it holds exactly one signature, and that one is this key's.
    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        let ([signature], Some(payload)) = (self.signatures.as_slice(), self.payload()) else { return false };
        let message = signed_bytes(&self.payload_type, &payload);
        signature.keyid == key.id()
            && STANDARD.decode(&signature.sig).is_ok_and(|sig| key.signed(&message, &sig))
    }
}
