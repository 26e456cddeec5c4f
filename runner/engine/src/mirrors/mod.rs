//! The operator's package-manager settings, split into what a sandbox may see and what stays on the host.

mod areas;
pub mod cargo;
pub mod conda;
pub mod go;
mod layout;
pub mod maven;
pub mod npm;
pub mod pip;
#[cfg(test)]
mod tests;

pub use areas::Location;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use runner_analysis::project::PackageClient;
use url::Url;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// Has no `Debug`, because it holds credentials.
#[derive(Default)]
pub struct Mirrors {
    /// For the sandbox.
    pub env: BTreeMap<String, String>,
    /// For the sandbox, by their paths under its home.
    pub files: BTreeMap<&'static str, String>,
    /// For the sandbox: programs of the host, by their paths under its home.
    pub programs: BTreeMap<&'static str, PathBuf>,
    /// For the proxy.
    indexes: Vec<Index>,
    /// For the proxy.
    pub ca_files: Vec<String>,
    /// Bash for the probe's sandbox, which prints the URLs that downloads will have.
    pub download_query: Option<String>,
}

struct Index {
    location: Location,
    /// The whole `Authorization` header.
    authorization: Option<String>,
}

impl Mirrors {
    pub fn of(client: PackageClient, operator: Operator) -> Self {
        match client {
            PackageClient::Cargo => cargo::mirrors(operator),
            PackageClient::Conda => conda::mirrors(operator),
            PackageClient::Go => go::mirrors(operator),
            PackageClient::Maven => maven::mirrors(operator),
            PackageClient::Npm => npm::mirrors(operator),
            PackageClient::Pip => pip::mirrors(operator),
        }
    }

    /// Whether the operator's settings name an index.
    pub fn is_configured(&self) -> bool {
        !self.indexes.is_empty()
    }

    /// Allows a mirror's index, and gives its address without credentials. `None` for anything but HTTP.
    pub fn add(&mut self, address: &str, authorization: impl FnOnce(&Url) -> Option<String>) -> Option<Url> {
        let mut url =
            Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let in_address = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
            basic(&decoded(url.username()), &decoded(url.password().unwrap_or_default()))
        });
        url.set_username("").and(url.set_password(None)).ok()?;
        url.set_query(None);
        let authorization = in_address.or_else(|| authorization(&url));
        self.indexes.extend(Location::of(&url).map(|location| Index { location, authorization }));
        Some(url)
    }

    pub fn set(&mut self, names: &[&str], value: &str) {
        if !value.is_empty() {
            self.env.extend(names.iter().map(|name| ((*name).to_owned(), value.to_owned())));
        }
    }
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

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

fn read(path: Option<impl AsRef<Path>>) -> Option<String> {
    let bytes = runner_policy::input::read_bytes(path?.as_ref(), MAX_SETTINGS_BYTES).ok()?;
    Some(runner_policy::input::decode_lossy(&bytes))
}

fn read_toml(path: Option<impl AsRef<Path>>) -> Option<toml::Table> {
    read(path)?.parse().ok()
}
