//! Other programs' INI files, such as `setup.cfg`, `tox.ini`, `pip.conf` and `.npmrc`.

use std::collections::{BTreeMap, HashMap};

use configparser::ini::IniDefault;

/// A parsed file. One that cannot be parsed holds nothing, as its own program could not use it either.
pub struct Ini(HashMap<String, HashMap<String, Option<String>>>);

impl Ini {
    /// As Python reads it: `=` or `:` ends a key, and an indented line continues a value.
    pub fn python(text: &str) -> Self {
        Self::parse(text, &['=', ':'], true)
    }

    /// As npm reads it: a key may hold a `:`, and a value has one line. Its keys are in the section `""`.
    pub fn npm(text: &str) -> Self {
        Self::parse(text, &['='], false)
    }

    fn parse(text: &str, delimiters: &[char], multiline: bool) -> Self {
        let mut dialect = IniDefault::default();
        dialect.default_section = String::new();
        dialect.delimiters = delimiters.to_vec();
        dialect.multiline = multiline;
        dialect.case_sensitive = true;
        // A URL may hold a `#`, and a requirement a `;`.
        dialect.enable_inline_comments = false;
        Self(configparser::ini::Ini::new_from_defaults(dialect).read(text.to_owned()).unwrap_or_default())
    }

    /// The keys of a section that have a value.
    pub fn section(&self, name: &str) -> BTreeMap<&str, &str> {
        let entries = self.0.get(name).into_iter().flatten();
        entries.filter_map(|(key, value)| Some((key.as_str(), value.as_deref()?))).collect()
    }

    /// A value that is a list, with an item on each line. Comments and blank lines are left out.
    pub fn lines(&self, section: &str, key: &str) -> Vec<String> {
        let lines = self.section(section).remove(key).unwrap_or_default().lines();
        let items = lines.map(|line| line.split_once(" #").map_or(line, |(item, _)| item).trim());
        items.filter(|item| !item.is_empty() && !item.starts_with('#')).map(str::to_owned).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_python_list_keeps_its_markers_and_loses_its_comments() {
        let text =
            "[options]\nrequires: # why\n  a; os_name == 'nt'  # b\n\n  # c\n  git+x#egg=d\nnext = 1\n";
        assert_eq!(Ini::python(text).lines("options", "requires"), ["a; os_name == 'nt'", "git+x#egg=d"]);
    }

    #[test]
    fn an_npm_key_may_hold_a_colon_and_be_indented() {
        let ini = Ini::npm("; why\n@acme:registry = a\n  //b/:_authToken=c=\n");
        assert_eq!(ini.section(""), [("@acme:registry", "a"), ("//b/:_authToken", "c=")].into());
    }
}
