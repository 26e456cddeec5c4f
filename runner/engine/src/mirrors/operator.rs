//! The operator's variables and settings files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// The operator's environment. Settings are read from their home and the system, and never from the current
/// folder, which may be the repository.
#[derive(Clone, Copy)]
pub struct Operator<'a>(pub &'a BTreeMap<String, String>);

impl<'a> Operator<'a> {
    pub fn variable(self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn path(self, variable: &str) -> Option<PathBuf> {
        self.variable(variable).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    pub fn in_home(self, name: &str) -> Option<PathBuf> {
        Some(self.path("HOME")?.join(name))
    }

    pub fn in_config(self, name: &str) -> Option<PathBuf> {
        Some(self.path("XDG_CONFIG_HOME").or_else(|| self.in_home(".config"))?.join(name))
    }

    /// Replaces each `${NAME}` and `${env.NAME}`.
    pub fn expand(self, text: &str) -> String {
        let mut parts = text.split("${");
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |expanded, part| {
            let (name, rest) = part.split_once('}').unwrap_or(("", part));
            expanded
                + self.variable(name.trim_start_matches("env.").trim_end_matches('?')).unwrap_or_default()
                + rest
        })
    }

    /// The login that `.netrc` has for exactly this host.
    pub fn netrc(self, url: &Url) -> Option<String> {
        let text = read(self.path("NETRC").or_else(|| self.in_home(".netrc")))?;
        let words: Vec<_> = text.split_whitespace().collect();
        let start =
            words.windows(2).position(|pair| pair[0] == "machine" && Some(pair[1]) == url.host_str())?;
        let entry = || {
            words[start + 2..].chunks_exact(2).take_while(|pair| !matches!(pair[0], "machine" | "default"))
        };
        let field = |name| entry().find(|pair| pair[0] == name).map(|pair| pair[1]);
        Some(basic(field("login").unwrap_or_default(), field("password")?))
    }
}

pub(super) fn read(path: Option<impl AsRef<Path>>) -> Option<String> {
    let bytes = runner_policy::input::read_bytes(path?.as_ref(), MAX_SETTINGS_BYTES).ok()?;
    Some(runner_policy::input::decode_lossy(&bytes))
}

pub(super) fn read_toml(path: Option<impl AsRef<Path>>) -> Option<toml::Table> {
    read(path)?.parse().ok()
}

/// The `Authorization` header for a login.
pub(super) fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}
