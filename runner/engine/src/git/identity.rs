//! The name and the key that commits are made under.

/// Who makes a commit, and how.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub name: String,
    pub email: String,
    pub signing: Option<Signing>,
    /// Lines such as `Signed-off-by: …`, put at the end of each message.
    pub trailers: Vec<String>,
}

/// What is unset comes from the operator's global git configuration, as does the signing program.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Signing {
    pub key: Option<String>,
    /// `openpgp`, `ssh` or `x509`.
    pub format: Option<String>,
}

impl Identity {
    pub fn new(name: &str, email: &str) -> Self {
        Self { name: name.to_owned(), email: email.to_owned(), signing: None, trailers: Vec::new() }
    }
}

/// For an operator who has told git no name.
impl Default for Identity {
    fn default() -> Self {
        Self::new("runner", "runner@localhost")
    }
}
