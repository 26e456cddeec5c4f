use std::collections::BTreeMap;

/// A key or token. It prints as nothing, and only this crate can read it.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// The first of these variables that holds something, without the white space around it.
    pub fn from_env(env: &BTreeMap<String, String>, names: &[&str]) -> Option<Self> {
        names.iter().find_map(|name| Self::new(env.get(*name)?))
    }

    pub fn new(text: &str) -> Option<Self> {
        Some(text.trim()).filter(|text| !text.is_empty()).map(|text| Self(text.to_owned()))
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }

    /// Servers quote bad keys back in their errors.
    pub fn scrub(&self, text: &str) -> String {
        text.replace(&self.0, "[redacted]")
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("[redacted]")
    }
}
