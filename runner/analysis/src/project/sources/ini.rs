//! The dialect of `tox.ini` and `setup.cfg`, where an indented line continues a value.

/// The lines of one key's value, less comments and blanks.
pub fn lines(text: &str, section: &str, key: &str) -> Vec<String> {
    entries(text, section)
        .into_iter()
        .find(|(name, _)| name == key)
        .map(|(_, lines)| lines)
        .unwrap_or_default()
}

pub fn entries(text: &str, section: &str) -> Vec<(String, Vec<String>)> {
    let header = format!("[{section}]");
    let body = text.lines().skip_while(|line| line.trim_end() != header).skip(1);
    let mut entries: Vec<(String, Vec<String>)> = Vec::new();
    for line in body.take_while(|line| !line.starts_with('[')) {
        let mut value = line.split(" #").next().unwrap_or("").trim();
        if value.starts_with(['#', ';']) {
            continue;
        }
        if let Some((key, rest)) = value.split_once('=').filter(|_| !line.starts_with([' ', '\t'])) {
            entries.push((key.trim().to_owned(), Vec::new()));
            value = rest.trim();
        }
        if let Some((_, lines)) = entries.last_mut().filter(|_| !value.is_empty()) {
            lines.push(value.to_owned());
        }
    }
    entries
}
