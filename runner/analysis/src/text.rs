//! Facts about a file's bytes and a line's shape, on which several modules must agree.

/// Git's own test: a NUL near the start.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(8000).any(|byte| *byte == 0)
}

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
