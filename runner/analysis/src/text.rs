//! Facts about a file's bytes and a line's shape, on which several modules must agree.

use std::borrow::Cow;

use runner_policy::encoding;

/// Git's own test, an early NUL, made on the decoded text so that sound UTF-16 is no binary.
pub fn is_binary(bytes: &[u8]) -> bool {
    let decoded = encoding::decode(bytes);
    decoded.text.chars().take(8000).any(|c| c == '\0') || decoded.encoding.is_utf16() && decoded.is_lossy
}

/// UTF-16 text as UTF-8, and any other bytes as they are.
pub fn without_utf16(bytes: &[u8]) -> Cow<'_, [u8]> {
    let decoded = encoding::decode(bytes);
    if decoded.encoding.is_utf16() { decoded.text.into_owned().into_bytes().into() } else { bytes.into() }
}

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
