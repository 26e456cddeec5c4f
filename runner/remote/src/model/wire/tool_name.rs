//! Recovers a tool's name from what a server's parser made of it.

/// Words of a chat template that parsers leave stuck to a name.
const STUCK_WORDS: [&str; 6] = ["functions", "function", "commentary", "analysis", "json", "final"];

/// The one offered name that `garbled` holds, apart from case, separators, repeats, a namespace and template
/// tokens. A name that is merely similar is not guessed at, since the wrong tool would run.
pub fn recover<'a>(garbled: &str, offered: &'a [String]) -> Option<&'a str> {
    let squeeze = |name: &str| name.to_ascii_lowercase().replace(['_', '-'], "");
    let words = garbled.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    let words: Vec<_> = words.flat_map(|word| word.split("__")).map(squeeze).collect();
    let mut found = offered.iter().filter(|name| {
        let name = squeeze(name);
        let is_noise = |rest: &str| rest.is_empty() || STUCK_WORDS.contains(&rest);
        words.iter().any(|word| word.contains(&name) && word.split(&name).all(is_noise))
    });
    found.next().filter(|_| found.next().is_none()).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_is_beyond_doubt_is_recovered() {
        let offered = ["file_read", "file_write"].map(String::from);
        for garbled in [
            "file_read<|channel|>commentary",
            "functions.file_read:3",
            "functions_file_read",
            "default_api.file_read",
            "mcp__runner__file_read",
            " file_read\n",
            "file_readfile_read",
            "file_readjson",
            "<tool_call>FileRead",
            "file-read()",
        ] {
            assert_eq!(recover(garbled, &offered), Some("file_read"), "{garbled}");
        }
        for other in
            ["", "read", "file_reed", "file_write_append", "file_readfile_write", "file_read file_write"]
        {
            assert_eq!(recover(other, &offered), None, "{other}");
        }
    }
}
