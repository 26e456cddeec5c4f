//! Bytes as text. A byte-order mark names the encoding, and nothing else is guessed.

use std::borrow::Cow;
use std::fmt;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16Le,
    Utf16Be,
}

pub struct Decoded<'a> {
    /// Without the mark.
    pub text: Cow<'a, str>,
    pub encoding: Encoding,
    /// Some bytes are not of that encoding, and became U+FFFD.
    pub is_lossy: bool,
}

pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let (text, used, is_lossy) = UTF_8.decode(bytes);
    let encoding = match used {
        _ if used == UTF_16LE => Encoding::Utf16Le,
        _ if used == UTF_16BE => Encoding::Utf16Be,
        _ if bytes.starts_with("\u{FEFF}".as_bytes()) => Encoding::Utf8WithMark,
        _ => Encoding::Utf8,
    };
    Decoded { text, encoding, is_lossy }
}

impl Encoding {
    pub fn is_utf16(self) -> bool {
        matches!(self, Self::Utf16Le | Self::Utf16Be)
    }

    /// The reverse of [`decode`], mark included.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let units = || "\u{FEFF}".encode_utf16().chain(text.encode_utf16());
        match self {
            Self::Utf8 => text.into(),
            Self::Utf8WithMark => format!("\u{FEFF}{text}").into(),
            Self::Utf16Le => units().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => units().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Utf8 => "UTF-8",
            Self::Utf8WithMark => "UTF-8 with a byte-order mark",
            Self::Utf16Le => "UTF-16LE with a byte-order mark",
            Self::Utf16Be => "UTF-16BE with a byte-order mark",
        })
    }
}
