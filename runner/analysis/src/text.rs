//! Facts about a file's bytes and a line's shape, on which several modules must agree.

use std::borrow::Cow;

use runner_policy::encoding;

/// Git's own test, but for UTF-16 text.
pub fn is_binary(bytes: &[u8]) -> bool {
    has_early_nul(bytes) && !is_utf16(bytes)
}

/// UTF-16 that git takes for binary. Other bytes that start with its mark are safer read as they are, since
/// a shell would run them so.
pub fn is_utf16(bytes: &[u8]) -> bool {
    has_early_nul(bytes) && {
        let decoded = encoding::decode(bytes);
        decoded.encoding.is_utf16() && !decoded.is_lossy && !decoded.text.contains('\0')
    }
}

/// UTF-16 text as UTF-8, and any other bytes as they are.
pub fn without_utf16(bytes: &[u8]) -> Cow<'_, [u8]> {
    if is_utf16(bytes) { encoding::decode(bytes).text.into_owned().into_bytes().into() } else { bytes.into() }
}

fn has_early_nul(bytes: &[u8]) -> bool {
    bytes.iter().take(8000).any(|byte| *byte == 0)
}

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
